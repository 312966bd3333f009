run := method(rounds,
  total := 0
  for(r, 1, rounds,
    lines := List clone
    for(i, 1, 100,
      name := "item-" .. (r * i % 977)
      lines append("#{i}. #{name asUppercase} costs #{i * 3} EUR" interpolate))
    letter := lines join("\n")
    letter split("\n") foreach(line,
      if(line containsSeq("-7"), total = total + line size)))
  total)
run(1000)
