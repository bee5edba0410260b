dropout: [attention_dropout, resid_pdrop]
adapters: [window_everywhere]
