#!/bin/bash
# After Microsoft, Megatron-DeepSpeed, examples_deepspeed/pretrain_llama2_distributed.sh: the
# config is written by the script, and flags are put in front of a string.
set -ex
ROOT=./scratch
CONF=${ROOT}/engine.json
LEVEL=1; SMALL=3; BIG=72; redo="true"
cat <<DONE > $CONF
{
  "train_batch_size" : $BIG,
  "train_micro_batch_size_per_gpu": $SMALL,
  "zero_optimization": {"stage": $LEVEL, "overlap_comm": true},
  "bf16": {"enabled": true}
}
DONE
engine=" --deepspeed ${engine}"
engine=" --deepspeed_config=$CONF ${engine}"
if [ "${redo}" = "true" ]
then
  ## whole layers
  engine="--recompute-granularity full --recompute-method uniform ${engine}"
fi
torchrun --nproc_per_node 6 --nnodes 2 pretrain_gpt.py \
       --tensor-model-parallel-size 2 --pipeline-model-parallel-size 3 \
       --num-layers 15 --hidden-size 2560 --num-attention-heads 20 --num-key-value-heads 10 \
       --micro-batch-size $SMALL --global-batch-size $BIG --seq-length 1536 --data-impl mmap \
       --bf16 --use-rotary-position-embeddings --untie-embeddings-and-output-weights --swiglu \
       --normalization rmsnorm --disable-bias-linear \
       $engine
