// The planted kernel as an extension, for PyTorch through ctypes and for JAX.

#include <cassert>

#include "planted.cuh"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

extern "C" void launch(cudaStream_t stream, int grid, const int *plan, int *out) {
    obey<<<grid, 32, 0, stream>>>(plan, out, 0);
}

static ffi::Error launch_for_xla(cudaStream_t stream, int grid, ffi::AnyBuffer plan, ffi::AnyBuffer,
                                 ffi::Result<ffi::AnyBuffer> out) {
    launch(stream, grid, (int *)plan.untyped_data(), (int *)out->untyped_data());
    return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(handler, launch_for_xla,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<cudaStream_t>>()
                                  .Attr<int>("grid")
                                  .Arg<ffi::AnyBuffer>()
                                  .Arg<ffi::AnyBuffer>()
                                  .Ret<ffi::AnyBuffer>());
