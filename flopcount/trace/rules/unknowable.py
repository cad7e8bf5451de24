"""Primitives whose cost can't be read from a jaxpr, each with the reason that users are given."""

_BY_REASON = {
    "it runs Python on the host": "pure_callback io_callback buffer_callback",
    "it calls compiled code": """ffi_call tpu_custom_call mosaic_gpu_p triton_kernel_call
        cudnn_fusion custom_fusion custom_call elementwise_inline_asm elementwise_inline_asm_p""",
    "its work depends on the data": "random_gamma random_poisson spsolve",
    "its shapes depend on the chip's configuration": "conv",
    "JAX has yet to transpose it": "custom_lin create_linear accum_grad_in_ref",
    "JAX left it unexpanded": """call_hi_primitive call_hi_primitive_linearized
        new_box box_get box_set new_log log_extend log_read""",
}

UNKNOWABLE = {name: reason for reason, names in _BY_REASON.items() for name in names.split()}
