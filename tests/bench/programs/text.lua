local function run(rounds)
  local total = 0
  for r = 1, rounds do
    local lines = {}
    for i = 1, 100 do
      local name = "item-" .. (r * i % 977)
      lines[#lines+1] = string.format("%d. %s costs %d EUR", i, name:upper(), i * 3)
    end
    local letter = table.concat(lines, "\n")
    for line in letter:gmatch("[^\n]+") do
      if line:find("-7", 1, true) then total = total + #line end
    end
  end
  return total
end
print(run(1000))
