name: mindformers
checked: MindFormers 2.1.0, by reading its source
order: [tp, cp, dp, pp]
dimensions: [tp, pp, cp, ep, sp, op]
zero: [0, 1, 2, 3]
cp_algos: [ring, ulysses, hybrid]
schedules: [1f1b, interleaved, gpipe]
rules: [pp.micro_batches, cp.divides_kv_heads, cp.flash, unverified.kv_heads, unverified.tied, unverified.zero, unverified.ep]
overlap: true
ulysses_halves: true
fp32_gradients: [bf16, fp16]
