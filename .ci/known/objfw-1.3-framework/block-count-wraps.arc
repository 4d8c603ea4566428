# A block's count has 16 bits, and wraps.
a = new block
repeat 65536 { b[i] = retain a }
