__constant__ int table[64];

int main() {
    void *address;
    return cudaGetSymbolAddress(&address, table) != cudaSuccess;
}
