#!/bin/bash
# After Amazon, aws-samples/awsome-distributed-training, 1.megatron-lm/2.distributed-training.sbatch:
# defaults by `:`, declared arrays, and a container's options between srun and Python.

#SBATCH --nodes=6 # machines
#SBATCH --exclusive
set -ex;
: "${T:=2}"
: "${P:=3}"
: "${DEPTH:=27}"
: "${BOX:=$(pwd)/box.sqsh}"
declare -a BOXED=(
    --container-image $BOX
)
declare -a START=(
    # as many as a machine has
    --nproc_per_node=4
    --nnodes=$SLURM_JOB_NUM_NODES
    --rdzv_endpoint=$(hostname)
)
declare -a NET=(--num-layers $DEPTH --hidden-size 2816 --num-attention-heads 22
        --seq-length 1280 --max-position-embeddings 1536)
AGAIN=""
if [ -d "/opt/only/on/that/cluster" ]; then
    AGAIN="--auto-resume=1"
fi
srun ${AGAIN} -l "${BOXED[@]}" python -m torch.distributed.run "${START[@]}" /box/pretrain_gpt.py \
        --tensor-model-parallel-size $T --pipeline-model-parallel-size $P "${NET[@]}" \
        --micro-batch-size 2 --global-batch-size 144 --train-samples 1000 --fp16 \
        --recompute-activations
