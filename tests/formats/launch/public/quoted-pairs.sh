#!/bin/bash
# After NVIDIA, Megatron-LM, examples/llama/train_llama3_8b_h100_fp8.sh: a flag and its value
# quoted as one item of an array, and a guard on a file that is not here.
OUT=${1:-"runs/narrow"}
WORDS=${2:-"FAKE"}
mkdir -p "$(dirname "$OUT")"
ENTRY="pretrain_gpt.py"; KIND="fp8"
START=(--nproc_per_node 4 --nnodes 2 --node_rank ${NODE_RANK:-0})
NET=(
    --num-layers 18 --hidden-size 1536 --ffn-hidden-size 5632 --num-attention-heads 12
    --group-query-attention --num-query-groups 4 --kv-channels 96 --swiglu --disable-bias-linear
    --position-embedding-type rope --attention-dropout 0.0 --hidden-dropout 0.0
    --normalization RMSNorm --attention-backend fused --seq-length 3072
)
LOOP=(--micro-batch-size 2 --global-batch-size 96 --bf16 --grad-reduce-in-bf16
    --decoupled-lr 2e-4    # for the embedding
    --cross-entropy-loss-fusion --empty-unused-memory-level 1)
SHARE=(--use-distributed-optimizer --overlap-grad-reduce)
LOOP+=("${SHARE[@]}")
if [[ "$KIND" == "fp8" ]]; then
    NARROW+=("--fp8-format hybrid" "--fp8-param-gather")
fi
if [[ "$WORDS" == "FAKE" ]] || [[ -z "$WORDS" ]]; then
    FEED+=("--mock-data" "--vocab-size 72000" "--split '98,2,0'")
fi
if [ ! -f "$ENTRY" ]; then
    echo "Start this beside $ENTRY"
    exit 1
fi
torchrun ${START[@]} "$ENTRY" ${NET[@]} ${LOOP[@]} ${NARROW[@]} ${FEED[@]} --save "$OUT"
set +x
