# For cmake --toolchain: this machine's compiler and static libraries, on the glibc in $GLIBC_SYSROOT.
set(sysroot $ENV{GLIBC_SYSROOT})
set(CMAKE_C_FLAGS_INIT "--sysroot=${sysroot} -B${sysroot}/usr/lib64 -idirafter /usr/include \
-idirafter /usr/include/x86_64-linux-gnu -include ${CMAKE_CURRENT_LIST_DIR}/glibc-2.28.h \
-Werror=implicit-function-declaration")
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-pthread -ldl -lrt")
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
set(CUTRACE_MISSING_FROM_GLIBC ${CMAKE_CURRENT_LIST_DIR}/glibc-2.28.c)
# The system's libbabeltrace2 is found again where the wheel is installed, with that system's glibc.
set(CUTRACE_EXPORTER_LINKING LINKER:-rpath-link,/usr/lib/x86_64-linux-gnu,--warn-unresolved-symbols)
