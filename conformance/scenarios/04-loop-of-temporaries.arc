# Temporaries pile up without an inner pool, and peak at one iteration's worth with one.
push outer
repeat 2000 { t = new; autorelease t }
expect live 2000
pop outer
repeat 2000 {
  push inner
  t = new; autorelease t
  expect live 1
  pop inner
}
expect live 0
