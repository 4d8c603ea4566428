# Four weak variables fit inline, and five or forty spill. All read null afterwards.
a = new; repeat 4 { four[i] = weak a }
b = new; repeat 5 { five[i] = weak b }
c = new; repeat 40 { forty[i] = weak c }
repeat 40 { expect forty[i] c }
release a; release b; release c
repeat 4 { expect four[i] nil }
repeat 5 { expect five[i] nil }
repeat 40 { expect forty[i] nil }
