"""How the model is trained."""

from math import ceil
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_serializer, model_validator

from shardwright.core.units import DAY_S, DTYPE_BYTES, NF4_FP32_SCALES_BYTES, parse_number
from shardwright.spec.fields import (
    Amount,
    AnyCase,
    Count,
    CountOrZero,
    Decimal,
    FieldError,
    Listed,
    Section,
    words_of,
)
from shardwright.spec.model import Model

Precision = Literal["bf16", "fp16", "fp8", "fp32"]
LoraTarget = Literal[
    "q", "k", "v", "out", "gate", "up", "down",
    "q_down", "kv_down", "mixer_in", "mixer_out", "expert_up", "expert_down",
]  # fmt: skip
Method = Literal["sft", "dpo", "distill"]
FrozenDtype = Literal["bf16", "fp16", "fp32", "fp8", "int8", "nf4"]
VisionTraining = Literal["none", "frozen", "projector", "trained"]
WeightDtype = Literal["fp32", "bf16"]
AttentionKernel = Literal["eager", "fused_softmax", "flash1", "flash2", "best"]
Fp8Recipe = Literal["delayed", "tensorwise", "rowwise", "blockwise", "mxfp8"]
Dispatcher = Literal["allgather", "alltoall", "deepep", "hybridep"]
# A layer's input, and the outputs of its projections and of attention (`context`).
Activation = Literal["layer_input", "q", "k", "v", "context", "out", "gate", "up", "down"]

# The attention kernels that keep no score matrix.
FLASH_KERNELS = ("flash1", "flash2", "best")

# Bytes of state per parameter, beside any fp32 master weight.
OPTIMIZER_BYTES = {
    "adam": 8.0,
    "adamw": 8.0,
    "adam_bf16": 4.0,
    "adam_8bit": 2.0,
    "lion": 4.0,
    "muon": 4.0,
    "momentum": 4.0,
    "adafactor": 0.0,
    "sgd": 0.0,
}
# Adam with moments narrower than fp32.
NARROW_STATE = ("adam_bf16", "adam_8bit")

_ATTENTION = ("q", "k", "v", "out")
_MLP = ("gate", "up", "down")
_TARGET_GROUPS = {
    "all": (*_ATTENTION, *_MLP),
    "all_linear": (*_ATTENTION, *_MLP),
    "attention": _ATTENTION,
    "mlp": _MLP,
    "experts": ("expert_up", "expert_down"),
    # The names of transformers' modules, without `_proj`.
    "o": ("out",),
    "dense": ("out",),
    "attn.c": ("out",),
    **dict.fromkeys(("qkv", "query_key_value", "c_attn"), ("q", "k", "v")),
    "gate_up": ("gate", "up"),
    **dict.fromkeys(("dense_h_to_4h", "c_fc", "fc1"), ("up",)),
    **dict.fromkeys(("dense_4h_to_h", "mlp.c", "fc2"), ("down",)),
    "c": ("out", "down"),
    "q_a": ("q_down",),
    "q_b": ("q",),
    "kv_a_proj_with_mqa": ("kv_down",),
    "kv_b": ("k", "v"),
    "in": ("mixer_in",),
    "experts.gate_up": ("expert_up",),
    "experts.up": ("expert_up",),
    "experts.down": ("expert_down",),
    # Megatron's, of which the MLP's are the routed experts' too.
    "linear_qkv": ("q", "k", "v"),
    "linear": ("out",),
    "linear_fc1": ("gate", "up", "expert_up"),
    "linear_fc2": ("down", "expert_down"),
}


def _optimizer(value: Any) -> str | float:
    word = str(value).strip().lower().replace("-", "_")
    if word in OPTIMIZER_BYTES:
        return word
    try:
        if 0 <= (state_bytes := parse_number(str(value))) <= 64:
            return state_bytes
    except ValueError:
        pass
    raise ValueError(f"must be {', '.join(OPTIMIZER_BYTES)}, or bytes of state from 0 to 64")


def _targets(names: list[Any]) -> list[str]:
    words = [str(name).lower().replace("-", "_").removesuffix("_proj") for name in names]
    return [target for word in words for target in _TARGET_GROUPS.get(word, (word,))]


def _offloaded(value: Any) -> tuple[str, ...] | float:
    """Tensors, in the order of a layer, or a share of the layers."""
    known = get_args(Activation)
    entries = value if isinstance(value, list | tuple) else words_of(str(value))
    words = [str(entry).lower().replace("-", "_") for entry in entries]
    if set(words) <= set(known):
        return tuple(name for name in known if name in words)
    try:
        if len(entries) == 1 and 0 <= (share := parse_number(str(entries[0]))) <= 1:
            return float(share)
    except ValueError:
        pass
    raise ValueError(f"must be a share of the layers from 0 to 1, or some of {', '.join(known)}")


class Lora(Section):
    rank: Count = Field(description="Inner width of each adapter.")
    targets: Annotated[
        tuple[LoraTarget, ...], Field(min_length=1), BeforeValidator(_targets), Listed
    ] = Field(("q", "k", "v", "out", "gate", "up", "down"), description="Adapted projections.")
    base: Annotated[FrozenDtype, AnyCase] = Field(
        "bf16", description="The dtype of the frozen weights."
    )
    upcast: bool = Field(
        False,
        description="Embeddings, norms and head are fp32 (prepare_model_for_kbit_training).",
    )
    double_quant: bool = Field(True, description="Under nf4, the scales are quantised too.")
    dropout: Annotated[float, Field(ge=0, lt=1), Decimal] = Field(
        0.0, description="On each adapter's input; above 0, it keeps a copy and a mask."
    )

    @property
    def base_bytes(self) -> float:
        """Of one frozen weight in a layer's matrices."""
        fp32_scales = self.base == "nf4" and not self.double_quant
        return NF4_FP32_SCALES_BYTES if fp32_scales else DTYPE_BYTES[self.base]

    @model_validator(mode="before")
    @classmethod
    def _needs_rank(cls, value: Any) -> Any:
        if isinstance(value, bool | int | str):
            raise ValueError("must give the adapters' rank, as in {rank: 16}")
        return value


class Training(Section):
    seq: Count = Field(description="Tokens in one sequence.")
    global_batch: Count = Field(description="Sequences in one optimizer step; under dpo, pairs.")
    framework: Annotated[str, AnyCase] = Field(
        "megatron", description="Decides which plans are valid, and the bytes per parameter."
    )
    precision: Annotated[Precision, AnyCase] = Field("bf16", description="The dtype of matmuls.")
    flash: bool | None = Field(None, description="Attention keeps no score matrix.")
    overlap: bool | None = Field(None, description="Communication runs behind compute.")
    fused_loss: bool | None = Field(None, description="Cross-entropy without full fp32 logits.")
    grad_dtype: Annotated[Literal["fp32", "bf16", "fp16"], AnyCase] | None = Field(
        None, description="The dtype in which gradients are accumulated and reduced."
    )
    optimizer: Annotated[str | float, BeforeValidator(_optimizer)] = Field(
        "adam", description="A name, or bytes of state per parameter."
    )
    fused_optimizer: bool = Field(
        True, description="Under transformers, false is PyTorch's foreach step (adamw_torch)."
    )
    fsdp_version: Annotated[int, Field(ge=1, le=2)] = Field(
        2, description="Under transformers, the FSDP that runs zero 3."
    )
    accumulates: bool = Field(True, description="Gradients may accumulate without a pipeline.")
    sync_each_batch: bool | None = Field(
        None,
        description="Under FSDP2, reduce gradients after each micro-batch, to keep them sharded.",
    )
    document_length: Count | None = Field(
        None, description="Packed documents of this length attend only within themselves."
    )
    expert_imbalance: Annotated[float, Field(ge=1, le=64), Decimal] = Field(
        1.0, description="Tokens on the busiest expert device over the mean; 1 is balanced."
    )
    lora: Lora | None = Field(None, description="Train low-rank adapters on frozen weights.")
    method: Annotated[Method, AnyCase] = Field(
        "sft", description="sft is also pre-training; dpo and distill run a frozen model too."
    )
    reference: Model | None = Field(
        None, description="The frozen model: the teacher; under dpo, by default the model itself."
    )
    reference_dtype: Annotated[FrozenDtype, AnyCase] | None = Field(
        None, description="The dtype of its weights: by default 16 bits, or the model's for a copy."
    )
    image_tokens: CountOrZero = Field(
        0, description="Patches in one sequence that pass through the vision tower."
    )
    vision: Annotated[VisionTraining, AnyCase] | None = Field(
        None, description="The tower is not loaded, is frozen, trains its projector, or trains."
    )
    offload: bool = Field(False, description="Optimizer state lives in the host's memory.")
    weight_dtype: Annotated[WeightDtype, AnyCase] | None = Field(
        None, description="The copy that the optimizer updates; bf16 means no fp32 master."
    )
    attention_kernel: Annotated[AttentionKernel, AnyCase] | None = Field(
        None, description="eager and fused_softmax keep the scores; best is the device's newest."
    )
    fused_norm: bool | None = Field(None, description="Each norm and activation is one kernel.")
    fused_head: bool | None = Field(
        None, description="The head and the loss run in chunks, so the logits are never whole."
    )
    compile: bool | None = Field(None, description="The layers are compiled, as by torch.compile.")
    cuda_graphs: bool | None = Field(None, description="Kernels are replayed from CUDA graphs.")
    weight_overlap: bool | None = Field(
        None, description="Under overlap, zero 1 and 2 gather weights behind the next forward pass."
    )
    tp_overlap: bool | None = Field(
        None, description="sp's collectives run in pieces behind their matmuls."
    )
    expert_overlap: bool | None = Field(
        None, description="One micro-batch's all-to-all runs behind another's compute."
    )
    fp8_recipe: Annotated[Fp8Recipe, AnyCase] | None = Field(
        None, description="How fp8 tensors are scaled."
    )
    fp8_format: Annotated[Literal["hybrid", "e4m3"], AnyCase] = Field(
        "hybrid", description="fp8 gradients are e5m2 (hybrid), or e4m3 as all else is."
    )
    fp8_params: bool | None = Field(None, description="Weights are kept, or gathered, in fp8.")
    dispatcher: Annotated[Dispatcher, AnyCase] | None = Field(
        None, description="How tokens travel to their experts."
    )
    capacity_factor: Annotated[float, Field(ge=0.01, le=1024), Decimal] | None = Field(
        None, description="An expert's most tokens, over the mean; unset, none is dropped."
    )
    offload_weights: bool | None = Field(
        None, description="Under zero 3, the weights' shards live in the host's memory."
    )
    offload_activations: (
        Annotated[tuple[Activation, ...] | float, BeforeValidator(_offloaded)] | None
    ) = Field(None, description="Saved tensors that wait on the host, or a share of the layers.")
    expandable_segments: bool | None = Field(
        None, description="PyTorch's allocator grows its segments, and so fragments less."
    )
    deepspeed: bool = Field(
        False, description="Under transformers, DeepSpeed runs zero 3 too, in place of FSDP2."
    )
    checkpoint: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="The folder or hub name that a trainer's export loads, if model names none.",
    )
    tokens: Amount | None = Field(None, description="Tokens in the whole run, such as 15T.")
    goodput: Annotated[float, Field(ge=0.001, le=1), Decimal] = Field(
        1.0, description="The share of the time that is not lost to saving and restarts."
    )
    price_per_device_hour: Amount | None = Field(
        None, description="What one device costs for an hour, in any currency."
    )

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        kernel = self.attention_kernel
        if kernel and self.flash is not None and self.flash != (kernel in FLASH_KERNELS):
            raise FieldError(
                "attention_kernel",
                f"is {kernel}, but training.flash is {str(self.flash).lower()}; remove one of them",
            )
        if self.fused_head and self.fused_loss is False:
            raise FieldError(
                "fused_head",
                "is true, which fuses the loss, but training.fused_loss is false; "
                "remove one of them",
            )
        return self

    def steps(self, global_batch: int) -> int | None:
        """Of the whole run, where the job gives its tokens."""
        each = global_batch * self.sequences_per_sample * self.seq
        return ceil(self.tokens / each) if self.tokens else None

    def days(self, tokens_per_s: float, tokens: float) -> float:
        """The days that so many tokens take, with the time that is lost."""
        return tokens / tokens_per_s / self.goodput / DAY_S

    @model_validator(mode="after")
    def _match_reference_to_method(self) -> Self:
        if self.method == "distill" and not self.reference:
            raise FieldError("reference", "is missing; name the teacher, as model names a model")
        for key in ("reference", "reference_dtype"):
            if self.method == "sft" and getattr(self, key):
                raise FieldError(
                    key, "is given, but sft has none; set training.method to dpo or distill"
                )
        return self

    @field_serializer("reference", when_used="unless-none")
    def _briefly(self, model: Model) -> dict[str, Any]:
        heads = {"kv_heads": model.kv_heads, "head_dim": model.head_dim}
        return model.model_dump(mode="json", exclude_defaults=True) | heads

    @property
    def sequences_per_sample(self) -> int:
        """What a batch counts: a sequence, or under dpo a chosen and a rejected one together."""
        return 2 if self.method == "dpo" else 1

    @property
    def drops_adapter_inputs(self) -> bool:
        """The trainers of dpo turn all dropout off."""
        return self.lora is not None and self.lora.dropout > 0 and self.method != "dpo"

    @property
    def base_is_reference(self) -> bool:
        """Whether the reference is LoRA's own base with the adapters off, which needs no copy."""
        return (
            self.method == "dpo"
            and bool(self.lora)
            and not (self.reference or self.reference_dtype)
        )

    @property
    def optimizer_bytes(self) -> float:
        known = self.optimizer
        return OPTIMIZER_BYTES[known] if isinstance(known, str) else known
