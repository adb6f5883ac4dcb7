import pytest

from horus_rules.ingest.derive.names import demangle
from tests.traces import Trace, asking

FAMILIES = {
    "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)": "comm",
    "void vllm::cross_device_reduce_2stage<half, 8>(vllm::RankData*)": "comm",
    "multimem_all_reduce_kernel<c10::BFloat16, 16>": "comm",
    "flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<RMSNorm>": "comm",
    "void deep_ep::internode_ll::dispatch<true, 7168>(void*)": "comm",
    "mscclKernel_Sum_half_Simple": "comm",
    "ep::get_dispatch_layout<256>(long const*)": "moe_routing",
    "moe_sum_reduce_warp_per_token_vec_kernel<8>(c10::BFloat16 const*)": "moe_routing",
    "void cutlass::device_kernel<flash::FlashAttnFwdSm90<cutlass::gemm::Shape>>(Params)": "attention",
    "paged_attention_ll4mi_reduce_kernel<half>": "attention",
    "void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_64x64>(Params)": "gemm",
    "void marlin::Marlin<half, 256>(int4 const*, float* softmax_scale)": "gemm",
    "Cijk_Alik_Bljk_BBS_BH_MT256x32x64": "gemm",
    "marlin_moe_wna16::Marlin<1, 2>(int4 const*)": "moe",
    "fused_moe_kernel": "moe",
    "vllm::moe::topkGatingSoftmax<8, 32>(float const*)": "moe_routing",
    "vllm::reshape_and_cache_flash_kernel<half>(half const*)": "kv_write",
    "triton_red_fused__to_copy_add_addmm_mean_mul_pow_rsqrt_0": "norm",
    "triton_poi_fused_constant_pad_nd_moe_forward_0": "elementwise",
    "vllm::rms_norm_static_fp8_quant_kernel<half>": "norm",
    "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bLi256EEEvPT0_": "norm",
    "vllm::dynamic_per_token_scaled_fp8_quant_kernel<half>": "quant",
    "vllm::act_and_mul_kernel<half, &vllm::silu_kernel<half>>(half*)": "activation",
    "vllm::rotary_embedding_kernel<half, true>(long const*)": "rope",
    "fused_recurrent_gated_delta_rule_fwd_kernel": "linear_attention",
    "at::native::reduce_kernel<512, 1, ReduceOp<float, ArgMaxOps<float>>>(Op)": "sampling",
    "at::native::reduce_kernel<512, 1, ReduceOp<float, NormTwoOps<float>>>(Op)": "elementwise",
    "__amd_rocclr_copyBuffer": "elementwise",
    "flashinfer::BatchDecodeWithPagedKVCacheKernel<2u, 8u>(Params)": "attention",
    "flashinfer::PrefillWithKVCacheKernel<flashinfer::CollectiveMainloop<P>>(Params)": "attention",
    "flashinfer::BatchQKApplyRotaryPosIdsCosSinCacheKernel<false, 128u>(float*)": "rope",
    "main_kernel": "other",
}


def test_names_that_hold_several_families_words(tmp_path):
    trace = Trace()
    for index, name in enumerate(FAMILIES):
        trace.kernel(name, 1000 + index, 1)
    found = asking(trace.write(tmp_path / "t.json"))("[k.family for k in kernels]")
    assert dict(zip(FAMILIES, found, strict=True)) == FAMILIES


MARLIN = "marlin::Marlin<1125899906909960l, {}l, 1125899906909960l, 256>(int4 const*)"
TRAITS = {
    "backend": {
        MARLIN.format(2814749767172868): "marlin",
        "kernel_unified_attention_2d": "triton",
        "_fwd_grouped_kernel_stage1": "triton",
        "fmha_cutlassF_bf16_aligned_64x128_rf_sm80(PyTorchMemEffAttention::Params)": "torch",
        "cutlass::device_kernel<flash::FlashAttnFwdSm90<cutlass::bfloat16_t>>(Params)": "flash_attention",
        "nvjet_tst_64x8_64x16_2x1_v_bz_TNT": "cublas",
    },
    "weight_precision": {
        MARLIN.format(2814749767172868): "fp8",
        MARLIN.format(1125899907892224): "int4",
        "deep_gemm::sm90_fp8_gemm_1d2d_impl<0u, 2112u, 7168u>": "fp8",
        "nvjet_hsh_64x8_64x16_2x1_v_bz_TNT": "fp16",
    },
    "precision": {MARLIN.format(2814749767172868): "bf16", "_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128": "bf16"},
    "fuses": {
        "allreduce_fusion_kernel_oneshot_lamport<(trtllm::AllReduceFusionPattern)1, __nv_bfloat16>": "norm",
        "allreduce_fusion_kernel_oneshot_lamport<(trtllm::AllReduceFusionPattern)0, __nv_bfloat16>": None,
        "vllm::act_and_mul_quant_kernel<c10::BFloat16>": "quant",
        "vllm::rms_norm_static_fp8_quant_kernel<half>": "quant",
        "_ZN5aiter24add_rmsnorm_quant_kernelIDF16bDF16bLi256EEEvPT0_": None,
        "fused_rope_store_kernel<true, 128l>": "rope",
        "vllm::reshape_and_cache_flash_kernel<half>": None,
    },
    "op": {
        "at::native::elementwise_kernel<128, 4, gpu_kernel_impl_nocast<direct_copy_kernel_cuda>>": "copy",
        "at::native::vectorized_elementwise_kernel<4, bfloat16_copy_kernel_cuda>": "cast",
        "at::native::CatArrayBatchedCopy<float>": "concat",
        "at::native::vectorized_elementwise_kernel<4, rsqrt_kernel_cuda>": "native_norm",
        "at::native::vectorized_elementwise_kernel<4, silu_kernel>": "native_activation",
        "cublasLt::splitKreduce_kernel<32, 16>": "split_k_reduce",
    },
}


@pytest.mark.parametrize("trait", TRAITS)
def test_what_else_a_name_tells(tmp_path, trait):
    trace = Trace()
    for index, name in enumerate(TRAITS[trait]):
        trace.kernel(name, 1000 + index, 1)
    ask = asking(trace.write(tmp_path / "t.json"))
    found = ask(f'[k.{trait} if k.{trait} is not None else "none" for k in kernels]')
    assert found == [value or "none" for value in TRAITS[trait].values()]


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("_Z5saxpyPdS_", "saxpy"),
        ("_ZN2at6native12_GLOBAL__N_14fillEv", "at::native::fill"),
        ("_ZN5aiter4normILi8EEEvPf", "aiter::norm<Li8EEEvPf>"),
        ("_Zany_kernel", "_Zany_kernel"),
    ],
)
def test_demangling(mangled, name):
    assert demangle(mangled) == name
