// Run with `slotdb test tracker.io tracker_test.io`.

test("issues are numbered from 1",
    Issue make(title := "The lamp flickers")
    assertEqual(Issue make(title := "The door sticks") number, 2)
)

test("two users cannot have one login",
    User make(login := "ada")
    assertRaises(Constraint, User make(login := "ada"))
)

test("an issue shows its assignee's login",
    issue := Issue make(title := "The lamp flickers")
    assertEqual(issue assigneeLogin, nil)
    issue assignee = User make(login := "ada")
    assertEqual(issue assigneeLogin, "ada")
)
