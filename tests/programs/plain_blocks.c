// Prints the blocks of these files uncompressed, so that a fuzzer can get past the checksums.

#include "tracer/read/block.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    static uint8_t bytes[CHUNK_CAPACITY];
    struct block_header block;
    for (int i = 1; i < argc; i++) {
        int file = open(argv[i], O_RDONLY);
        for (off_t offset = 0, size = lseek(file, 0, SEEK_END);
             block_read_header(file, offset, size, &block) == BLOCK_FOUND;
             offset += (off_t)sizeof block + block.stored) {
            struct block_header plain = block;
            plain.encoding = ENCODING_PLAIN;
            plain.stored = block.chunk.used;
            if (!block_read(file, offset, &block, bytes))
                return 1;
            if (block.kind != BLOCK_COUNTED && fwrite(&plain, sizeof plain, 1, stdout))
                fwrite(bytes, 1, plain.stored, stdout);
        }
    }
    return 0;
}
