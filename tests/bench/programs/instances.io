Class define("Wallet",
  slot("owner") required
  slot("balance") ofType(Number) initValue(0)
  deposit := method(amount, balance = balance + amount)
  pay := method(other, amount, if(balance >= amount, balance = balance - amount; other deposit(amount))))
run := method(count, rounds,
  wallets := List clone
  for(i, 1, count, wallets append(Wallet make(owner := i, balance := 100)))
  for(r, 1, rounds,
    for(i, 0, count - 1, wallets at(i) pay(wallets at((i * 7 + r) % count), r % 13)))
  wallets select(balance > 100) size)
run(5000, 150)
