jobs := Queue clone setMaxAttempts(10) setBackoff(1)
finished := 0

Order := Object clone do(
    init := method(self approval := Promise clone; self delivery := Promise clone)
    run := method(
        3 repeat(total = total + 1; yield)
        total = total + approval await
        jobs put(list(self, total))
        result := delivery await
        Lobby finished = finished + 1
        result
    )
    approve := method(amount, approval resolve(amount))
    deliver := method(result, delivery resolve(result))
    outcome := method(task await)
)

start := method(number,
    order := Order clone
    order total := number
    order task := order spawn(run)
    order
)
nil
