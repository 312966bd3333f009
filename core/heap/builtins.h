/* The objects that exist before any is stored. A row's position, counted from 1, is the object's id in
 * every database, so rows are only ever added at the end. Each becomes a slot of Core.
 *
 * X(constant, name, proto, tag) */
#ifndef CORE_HEAP_BUILTINS_H
#define CORE_HEAP_BUILTINS_H

#define BUILTINS(X)                                                                                          \
    X(LOBBY, "Lobby", PROTOS, TAG_OBJECT)                                                                    \
    X(OBJECT, "Object", LOBBY, TAG_OBJECT)                                                                   \
    X(PROTOS, "Protos", CORE, TAG_OBJECT)                                                                    \
    X(CORE, "Core", OBJECT, TAG_OBJECT)                                                                      \
    X(LOCALS, "Locals", OBJECT, TAG_OBJECT)                                                                  \
    X(NIL, "nil", OBJECT, TAG_OBJECT)                                                                        \
    X(TRUE, "true", OBJECT, TAG_OBJECT)                                                                      \
    X(FALSE, "false", OBJECT, TAG_OBJECT)                                                                    \
    X(NUMBER, "Number", OBJECT, TAG_OBJECT)                                                                  \
    X(SEQUENCE, "Sequence", OBJECT, TAG_BUFFER)                                                              \
    X(LIST, "List", OBJECT, TAG_LIST)                                                                        \
    X(MAP, "Map", OBJECT, TAG_MAP)                                                                           \
    X(SORTED_MAP, "SortedMap", MAP, TAG_MAP)                                                                 \
    X(BLOCK, "Block", OBJECT, TAG_OBJECT)                                                                    \
    X(CFUNCTION, "CFunction", OBJECT, TAG_OBJECT)                                                            \
    X(MESSAGE, "Message", OBJECT, TAG_MESSAGE)                                                               \
    X(CALL, "Call", OBJECT, TAG_OBJECT)                                                                      \
    X(DATE, "Date", OBJECT, TAG_DATE)                                                                        \
    X(DURATION, "Duration", OBJECT, TAG_DURATION)                                                            \
    X(EXCEPTION, "Exception", OBJECT, TAG_OBJECT)                                                            \
    X(ERROR, "Error", OBJECT, TAG_OBJECT)                                                                    \
    X(CONSTRAINT, "Constraint", EXCEPTION, TAG_OBJECT)                                                       \
    X(CONFLICT, "Conflict", EXCEPTION, TAG_OBJECT)                                                           \
    X(NOT_FOUND, "NotFound", EXCEPTION, TAG_OBJECT)                                                          \
    X(TIMEOUT, "Timeout", EXCEPTION, TAG_OBJECT)                                                             \
    X(CANCELLED, "Cancelled", EXCEPTION, TAG_OBJECT)                                                         \
    X(NORMAL, "Normal", OBJECT, TAG_OBJECT)                                                                  \
    X(RETURN, "Return", OBJECT, TAG_OBJECT)                                                                  \
    X(BREAK, "Break", OBJECT, TAG_OBJECT)                                                                    \
    X(CONTINUE, "Continue", OBJECT, TAG_OBJECT)                                                              \
    X(CONTINUATION, "Continuation", OBJECT, TAG_CONTINUATION)                                                \
    X(EVAL_FRAME, "EvalFrame", OBJECT, TAG_OBJECT)                                                           \
    X(WEAK_LINK, "WeakLink", OBJECT, TAG_WEAK_LINK)                                                          \
    X(COLLECTOR, "Collector", OBJECT, TAG_OBJECT)                                                            \
    X(OPERATOR_TABLE, "OperatorTable", OBJECT, TAG_OBJECT)                                                   \
    X(COMPILER, "Compiler", OBJECT, TAG_OBJECT)                                                              \
    X(SYSTEM, "System", OBJECT, TAG_OBJECT)                                                                  \
    X(PATH, "Path", OBJECT, TAG_OBJECT)                                                                      \
    X(VECTOR, "Vector", SEQUENCE, TAG_BUFFER)                                                                \
    X(LIST_CURSOR, "ListCursor", OBJECT, TAG_OBJECT)                                                         \
    X(REGEX, "Regex", OBJECT, TAG_OBJECT)                                                                    \
    X(REGEX_MATCH, "RegexMatch", OBJECT, TAG_OBJECT)                                                         \
    X(RANDOM, "Random", OBJECT, TAG_OBJECT)                                                                  \
    X(UUID, "UUID", OBJECT, TAG_OBJECT)                                                                      \
    X(COROUTINE, "Coroutine", OBJECT, TAG_OBJECT)                                                            \
    X(SCHEDULER, "Scheduler", OBJECT, TAG_OBJECT)                                                            \
    X(CLASS, "Class", OBJECT, TAG_OBJECT)                                                                    \
    X(SLOT_DEFINITION, "SlotDefinition", OBJECT, TAG_OBJECT)                                                 \
    X(CLASS_BODY, "ClassBody", OBJECT, TAG_OBJECT)                                                           \
    X(UNBOUND_SLOT, "UnboundSlot", EXCEPTION, TAG_OBJECT)                                                    \
    X(QUERY, "Query", OBJECT, TAG_OBJECT)                                                                    \
    X(CLASS_PART, "ClassPart", OBJECT, TAG_OBJECT)                                                           \
    X(KEYED_LIST, "SchwartzianList", OBJECT, TAG_OBJECT)                                                     \
    X(NUMBER_CONSTANTS, "NumberConstants", OBJECT, TAG_OBJECT)                                               \
    X(SERIALIZATION_STREAM, "SerializationStream", OBJECT, TAG_OBJECT)                                       \
    X(RESUMPTION, "Resumption", OBJECT, TAG_OBJECT)                                                          \
    X(TASK, "Task", COROUTINE, TAG_OBJECT)                                                                   \
    X(PROMISE, "Promise", OBJECT, TAG_OBJECT)                                                                \
    X(FUTURE, "Future", PROMISE, TAG_OBJECT)                                                                 \
    X(QUEUE, "Queue", OBJECT, TAG_OBJECT)                                                                    \
    X(DECIMAL, "Decimal", OBJECT, TAG_OBJECT)                                                                \
    X(INTEGER, "Integer", NUMBER, TAG_OBJECT)                                                                \
    X(TEXT_INDEX_DEFINITION, "TextIndexDefinition", OBJECT, TAG_OBJECT)

typedef enum {
#define X(constant, name, proto, tag) BUILTIN_##constant,
    BUILTINS(X)
#undef X
        BUILTIN_COUNT
} Builtin;

/* Ids below this belong to built-ins, today's and later ones. */
enum { FIRST_USER_OID = 1024 };

/* Names that C code uses, interned at start-up: SYMBOL(vm, init). */
#define SYMBOLS(X)                                                                                           \
    X(activate)                                                                                              \
    X(asBoolean)                                                                                             \
    X(asSimpleString)                                                                                        \
    X(asJson)                                                                                                \
    X(asString)                                                                                              \
    X(assignOperators)                                                                                       \
    X(call)                                                                                                  \
    X(caughtMessage)                                                                                         \
    X(choosing)                                                                                              \
    X(followed)                                                                                              \
    X(contains)                                                                                              \
    X(error)                                                                                                 \
    X(forward)                                                                                               \
    X(init)                                                                                                  \
    X(operators)                                                                                             \
    X(self)                                                                                                  \
    X(setSlot)                                                                                               \
    X(setSlotWithType)                                                                                       \
    X(stack)                                                                                                 \
    X(type)                                                                                                  \
    X(updateSlot)                                                                                            \
    X(allocateInstance)                                                                                      \
    X(changeClass)                                                                                           \
    X(changeObjectClass)                                                                                     \
    X(classAllocations)                                                                                      \
    X(classBacklog)                                                                                          \
    X(classListIndexes)                                                                                      \
    X(classReferrers)                                                                                        \
    X(classRegistry)                                                                                         \
    X(classValidated)                                                                                        \
    X(initialize)                                                                                            \
    X(make)                                                                                                  \
    X(slotMissing)                                                                                           \
    X(slotUnbound)                                                                                           \
    X(thisRow)

typedef enum {
#define X(name) SYMBOL_##name,
    SYMBOLS(X)
#undef X
        SYMBOL_allow_read, /* these two have a space in place of the underscore */
    SYMBOL_allow_write,
    SYMBOL_COUNT
} KnownSymbol;

#endif
