# For cmake --toolchain: this machine's compiler and static libraries, on the glibc in $GLIBC_SYSROOT.
set(sysroot $ENV{GLIBC_SYSROOT})
set(CMAKE_C_FLAGS_INIT "--sysroot=${sysroot} -B${sysroot}/usr/lib64 -idirafter /usr/include \
-idirafter /usr/include/x86_64-linux-gnu")
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-pthread -ldl -lrt")
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
