#!/bin/bash
# After OneFlow, OneAutoTest, libai/megatron/megatron_args_pretrain_gpt2.sh: `true` and `false`
# are passed in and run, and the command is a string that grows.
HOSTS=${1:-1}
CARDS=${2:-8}
T=${3:-1}
HALF=${4:-false}
TOP=$(realpath $(dirname $0)/..)
STAMP=$(date "+%j_%N")
NOTES=$TOP/$STAMP-x/${HOSTS}n${CARDS}g
if [[ ! -z "$NOTES" ]]; then
    mkdir -p $NOTES
fi
LINE="python -m torch.distributed.launch --nproc_per_node $CARDS --nnodes $HOSTS \
       pretrain_gpt.py --tensor-model-parallel-size $T \
       --num-layers 14 --hidden-size 896 --num-attention-heads 14 --seq-length 768 \
       --micro-batch-size 5 --global-batch-size 60 --activations-checkpoint-method uniform "
if $HALF; then
    LINE+=" \
      --fp16 "
    if [ ${T} -gt 1 ];then
        LINE+=" --distribute-checkpointed-activations "
    fi
fi
$LINE 2>&1 | tee ${NOTES}.log
