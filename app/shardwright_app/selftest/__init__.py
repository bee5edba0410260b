"""`shardwright --self-test`: small questions with known answers, one for each part that an
installation could lack."""
