run := method(rounds,
  sales := List clone
  for(i, 1, 2000,
    sale := Object clone
    sale region := "region " .. (i * 7 % 40); sale amount := i % 90
    sales append(sale))
  total := 0
  for(r, 1, rounds,
    sales groupBy(region) foreach(region, group,
      total = total + group map(amount) sum + group select(amount > 50) size))
  total)
run(300)
