local json = require "cjson"
local function run(rounds)
  local total = 0
  for r = 1, rounds do
    local lines = {}
    for i = 1, 10 do lines[i] = {sku = "S-" .. i, count = i, price = r + 0.5} end
    local copy = json.decode(json.encode({id = r, note = 'leave at the "door"', lines = lines}))
    for _, line in ipairs(copy.lines) do total = total + line.count + #line.sku end
  end
  return total
end
print(run(6000))
