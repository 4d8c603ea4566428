# Enumerating a collection with a pool around each element keeps the peak flat.
repeat 100 { element[i] = new }
repeat 100 {
  push p
  retain-autorelease element[i]
  description = new; autorelease description
  expect live 101
  pop p
}
expect live 100
