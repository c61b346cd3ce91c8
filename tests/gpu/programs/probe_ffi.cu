// The kernel of probe.cuh, as an operation that JAX can call.
#include "probe.cuh"
#include "xla/ffi/api/c_api.h"

// XLA's C interface, since its C++ one takes nvcc long.
extern "C" XLA_FFI_Error *Probe(XLA_FFI_CallFrame *frame)
{
    if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *about = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        about->api_version.major_version = XLA_FFI_API_MAJOR;
        about->api_version.minor_version = XLA_FFI_API_MINOR;
        about->traits = 0;
        return nullptr;
    }
    XLA_FFI_Stream_Get_Args ask = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr, frame->ctx};
    XLA_FFI_Error *error = frame->api->XLA_FFI_Stream_Get(&ask);
    if (!error) {
        int blocks = *(int *)((XLA_FFI_Scalar *)frame->attrs.attrs[0])->value;
        int *mode = (int *)((XLA_FFI_Buffer *)frame->args.args[1])->data;
        probe<<<blocks, 1, 0, (cudaStream_t)ask.stream>>>(mode, 0);
    }
    return error;
}
