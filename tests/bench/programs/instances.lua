local Wallet = {}
Wallet.__index = Wallet
function Wallet.make(owner, balance) return setmetatable({owner = assert(owner), balance = balance or 0}, Wallet) end
function Wallet:deposit(amount) self.balance = self.balance + amount end
function Wallet:pay(other, amount)
  if self.balance >= amount then self.balance = self.balance - amount; other:deposit(amount) end
end
local function run(count, rounds)
  local wallets, rich = {}, 0
  for i = 1, count do wallets[i] = Wallet.make(i, 100) end
  for r = 1, rounds do
    for i = 0, count - 1 do wallets[i + 1]:pay(wallets[(i * 7 + r) % count + 1], r % 13) end
  end
  for _, wallet in ipairs(wallets) do if wallet.balance > 100 then rich = rich + 1 end end
  return rich
end
print(run(5000, 150))
