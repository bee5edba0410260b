#!/bin/bash
case ${1:-7B} in
  7B) SHAPE="--num-layers 32 --hidden-size 4096 --num-attention-heads 32" ;;
  13B) SHAPE="--num-layers 40 --hidden-size 5120 --num-attention-heads 40" ;;
esac
torchrun --nnodes "${NNODES:-1}" --nproc_per_node 8 pretrain_gpt.py $SHAPE --vocab-size 32000 \
  --seq-length 4096 --max-position-embeddings 4096 --micro-batch-size 1 --global-batch-size 128 \
  --tensor-model-parallel-size 2 --use-distributed-optimizer --bf16 --use-flash-attn
