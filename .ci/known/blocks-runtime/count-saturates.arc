# A block's count has 16 bits, and sticks at its greatest value, so the block is never freed.
a = new
repeat 65536 { b[i] = retain a }
