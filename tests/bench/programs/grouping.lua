local function group_by(xs, key_of)
  local groups = {}
  for _, x in ipairs(xs) do
    local key = key_of(x)
    local group = groups[key]
    if not group then group = {}; groups[key] = group end
    group[#group+1] = x
  end
  return groups
end
local function select_(xs, f) local r = {}; for _, x in ipairs(xs) do if f(x) then r[#r+1] = x end end; return r end
local function map(xs, f) local r = {}; for i, x in ipairs(xs) do r[i] = f(x) end; return r end
local function sum(xs) local s = 0; for _, x in ipairs(xs) do s = s + x end; return s end
local function run(rounds)
  local sales, total = {}, 0
  for i = 1, 2000 do sales[i] = {region = "region " .. (i * 7 % 40), amount = i % 90} end
  for _ = 1, rounds do
    for _, group in pairs(group_by(sales, function(s) return s.region end)) do
      total = total + sum(map(group, function(s) return s.amount end))
        + #select_(group, function(s) return s.amount > 50 end)
    end
  end
  return total
end
print(run(300))
