run := method(rounds,
  total := 0
  for(r, 1, rounds,
    lines := List clone
    for(i, 1, 10, lines append(Map clone atPut("sku", "S-" .. i) atPut("count", i) atPut("price", r + 0.5)))
    order := Map clone atPut("id", r) atPut("note", "leave at the \"door\"") atPut("lines", lines)
    copy := order asJson parseJson
    copy at("lines") foreach(line, total = total + line at("count") + line at("sku") size))
  total)
run(6000)
