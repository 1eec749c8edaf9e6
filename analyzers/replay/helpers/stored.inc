// A part of the data file that was written with this program.
static void *stored(long offset, size_t size) {
    FILE *file = fopen(DATA_FILE, "rb");
    void *bytes = calloc(size + 1, 1);
    if (!file || fseek(file, offset, SEEK_SET) || fread(bytes, 1, size, file) != size) {
        printf("cannot read %s\n", DATA_FILE);
        exit(2);
    }
    fclose(file);
    return bytes;
}
