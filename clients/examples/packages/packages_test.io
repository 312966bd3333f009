// Run with `slotdb test packages.io packages_test.io`.

shell := Package clone do(name = "shell"; kilobytes = 100)
libc := Package clone do(name = "libc"; kilobytes = 20)
libgcc := Package clone do(name = "libgcc"; kilobytes = 3)
shell needs = list(libc)
libc needs = list(libgcc)
libgcc needs = list(libc)

test("a package pulls in what its needs need", assertEqual(shell pullsIn, list("libc", "libgcc")))
test("a package in a cycle does not pull itself in", assertEqual(libc pullsIn, list("libgcc")))
test("each package's size counts once", assertEqual(shell totalKilobytes, 123))
