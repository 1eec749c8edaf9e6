#define CHECK(call) check((int)(call), __LINE__)
static void check(int status, int line) {
    if (status) {
        printf("line %d returned %d\n", line, status);
        exit(2);
    }
}
