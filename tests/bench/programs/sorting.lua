local function run(rounds)
  local seed, total = 1, 0
  for _ = 1, rounds do
    local people, names = {}, {}
    for i = 1, 1000 do
      seed = seed * 48271 % 2147483647
      people[i] = {score = seed, name = "p" .. seed}
    end
    local ranked = table.move(people, 1, #people, 1, {})
    table.sort(ranked, function(a, b) return a.score > b.score end)
    for i, person in ipairs(people) do names[i] = person.name end
    table.sort(names)
    total = total + ranked[1].score % 1000 + #names[501]
  end
  return total
end
print(run(60))
