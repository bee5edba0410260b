name: nanotron
checked: nanotron, from its published runs
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, etp, sp, op]
zero: [0, 1, 2, 3]
cp_algos: [ring, ulysses, all_gather, hybrid]
schedules: [1f1b, interleaved, gpipe]
overlap: true
even_stages: false
fp32_gradients: [bf16, fp16]
