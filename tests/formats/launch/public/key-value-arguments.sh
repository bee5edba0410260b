#!/bin/bash
# After AMD, ROCm/Megatron-LM, examples/llama/train_llama3.sh: settings come as KEY=VALUE, Python
# counts the devices, and the command goes through eval and tee.
for PAIR in "$@"
do
   NAME=$(echo $PAIR | cut -f1 -d=)
   SPAN=${#NAME}
   export "$NAME"="${PAIR:$SPAN+1}"
done
CARDS=`python3 -c "import torch; print(torch.cuda.device_count())"`
SIZE="${SIZE:-40}"; T="${T:-4}"; FLAT="${FLAT:-0}"; REDO="${REDO:-0}"
NOTES="out/${SIZE}_$T/$(date +"%F_%H")/notes.txt"
if [ "$FLAT" -eq 1 ]; then T=1; fi
if ! [ -d "$PIECES" ]; then
  wget -O $PIECES/pieces.json "$PIECES_URL"
fi
if [[ $SIZE -eq 5 ]]; then #small
        DEPTH=26; WIDTH=3328; HEADS=26; KV=2
elif [[ $SIZE -eq 40 ]]; then
        DEPTH=56; WIDTH=7168; HEADS=56; KV=8
else
        echo "No such size."
        exit 1
fi
NET="
    --tensor-model-parallel-size ${T} --num-layers $DEPTH --hidden-size $WIDTH \
    --num-attention-heads $HEADS --seq-length 2560 --position-embedding-type rope \
    --no-position-embedding --swiglu --micro-batch-size 1 --global-batch-size 24 --bf16 \
    --group-query-attention --num-query-groups $(( ${HEADS} / (${HEADS} / ${KV}) )) \
    --no-gradient-accumulation-fusion --eval-iters -1
"
if [ "$REDO" -eq 1 ]; then
    NET="$NET --recompute-num-layers 9 --recompute-granularity full --recompute-method block"
fi
if [ "$FLAT" -eq 1 ]; then NET="$NET --use-torch-fsdp2"; fi
whole="
    torchrun --nproc_per_node $CARDS --nnodes ${HOSTS:-1} pretrain_gpt.py \
        $NET --transformer-impl=transformer_engine --fp8-format=hybrid \
"
whole="$whole |& tee $NOTES"
eval $whole
echo 'import sys
print(sys.argv)' > mean.py
grep -Eo 'per iteration [^|]*' $NOTES | sed -E 's/.*: ([0-9\.]+).*/\1/' > times.txt
RATE=$(awk -v n="$T" 'BEGIN {printf "%.3f", n * 1000}')
