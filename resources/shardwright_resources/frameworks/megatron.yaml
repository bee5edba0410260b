name: megatron
checked: megatron-core 0.21.0, by running its checks; Transformer Engine 2.21.0, by reading
order: [tp, cp, dp, pp]
other_orders: [[tp, cp, pp, dp]]  # --use-tp-pp-dp-mapping
dimensions: [tp, pp, cp, ep, etp, sp, op]
zero: [0, 1, 2, 3]
fsdp_name: Megatron-FSDP
cp_algos: [ring, ulysses, all_gather, hybrid]
schedules: [1f1b, interleaved]
partial_recompute: uniform  # --recompute-method block
recompute_modules: [core_attn, mla_up_proj, layernorm, mlp, moe, moe_act, shared_experts]
searched_modules:
  - [mla_up_proj]
  - [mla_up_proj, layernorm, moe_act]
  - [mlp, moe]
features: [fp8, lora, offload]  # LoRA is that of Megatron-Bridge 0.8.0.
rules:
  - tp.matches_kv_heads
  - tp.qkv
  - vpp.micro_batches
  - vpp.overlap
  - ep.sp
  - etp.bias
  - order.experts
  - cp.divides_kv_heads
  - cp.window
  - cp.sinks
  - offload.zero
  - vocab.padded
  - lora.rank
  - lora.base
  - pp.layout
  - recompute_modules.latent
  - recompute_modules.delayed
  - tp_overlap.sp
  - expert_overlap.vpp
  - expert_overlap.software
  - dispatcher.ep
  - fp8_params.zero
  - weight_dtype.fsdp
  - offload_activations.pp
  - offload_activations.recompute
  - offload_activations.layers
  - offload_activations.context
# op.experts holds unless the experts are given their own number of optimizer instances.
unverified: [lora.fsdp, pp.zero, op.experts, cp.flash, order]
exports:
  - optimizers: [adam, adamw, adam_bf16, adam_8bit, momentum, sgd, lion, muon]
    rules:
      - export.method
      - export.vision
      - export.flags
      - export.lora_targets
      - export.bridge
      - unverified.lora.fsdp
      - export.offload_optimizer
      - export.narrow_gradients
      - export.recompute_block
      - export.reshard
      - export.zero_state
      - export.zero_optimizer
      - export.fsdp_overlap
      - export.graphs_recompute
      - export.graphs_dropout
      - export.graphs_offload
      - export.graphs_packed
      - unverified.order
implied_flags:
  - --tensor-model-parallel-size 1
  - --pipeline-model-parallel-size 1
  - --context-parallel-size 1
  - --expert-model-parallel-size 1
  - --cp-comm-type p2p
  - --attention-backend auto
  - --attention-backend unfused  # What auto comes to without a flash kernel.
  - --moe-token-dispatcher-type allgather
  - --fp8-recipe delayed
  - --no-overlap-p2p-communication  # An import reads overlap from --overlap-grad-reduce.
  - --optimizer-offload-fraction 1.0
  - CUDA_DEVICE_MAX_CONNECTIONS 1  # Often set outside the script.
layout_setting: --pipeline-model-parallel-layout
ulysses_halves: true
etp_follows_tp: true
measured: true
offers:
  weight_dtype: [fp32, bf16]  # --megatron-fsdp-main-params-dtype
  attention_kernel: [best, flash2, fused_softmax, eager]
  cuda_graphs: [false, true]
  weight_overlap: [true, false]
  tp_overlap: [true, false]
  expert_overlap: [true, false]
  fp8_recipe: [delayed, tensorwise, blockwise, mxfp8]
  fp8_params: [false, true]
  dispatcher: [alltoall, allgather, deepep, hybridep]
  capacity_factor: true
  offload_activations: [share, q, k, v, context]  # --offload-modules core_attn attn_proj
installs:
  fused_loss: Transformer Engine 2.19 or later
software:
  overlap: true
  fused_grad_accumulation: true
  fuses_fp8_casts: true  # Transformer Engine
  flash_in_fp32: false  # Transformer Engine falls back to unfused attention.
  fp32_gradients: [bf16, fp8]
  copies_gradients: true
  megatron_adapters: true
  placeholder_gradients: true
  vocab_multiple: 128
