run := method(rounds,
  seed := 1; total := 0
  for(r, 1, rounds,
    people := List clone
    for(i, 1, 1000,
      seed = seed * 48271 % 2147483647
      person := Object clone
      person score := seed; person name := "p" .. seed
      people append(person))
    best := people sortBy(block(a, b, a score > b score)) first
    names := people map(name) sort
    total = total + best score % 1000 + names at(500) size)
  total)
run(60)
