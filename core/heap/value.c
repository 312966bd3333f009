/* Boxed numbers, their order, and the identity of values. */
#include <math.h>

#include "core/heap/decimal_value.h"
#include "core/heap/object.h"
#include "core/heap/tables.h"

static BoxedNumber *box_new(Vm *vm, Tag tag) {
    BoxedNumber *box = heap_allocate(vm, tag, sizeof *box);
    box->shape = vm->tables->number_shape;
    return box;
}

Value value_boxed_integer(Vm *vm, int64_t integer) {
    BoxedNumber *box = box_new(vm, TAG_INTEGER);
    box->integer = integer;
    return cell_value(box);
}

Value value_boxed_float(Vm *vm, double real) {
    if (real == 0 && !signbit(real) && vm->tables->zero) return cell_value(vm->tables->zero);
    BoxedNumber *box = box_new(vm, TAG_FLOAT);
    box->real = real;
    return cell_value(box);
}

bool number_as_integer(Value number, int64_t *integer) {
    if (value_is_integer(number)) {
        *integer = integer_of(number);
        return true;
    }
    double real = double_of(number);
    if (!(real >= -0x1p63 && real < 0x1p63) || real != trunc(real)) return false;
    *integer = (int64_t)real;
    return true;
}

int integer_compare_with_double(int64_t integer, double real) {
    if (isnan(real) || real >= 0x1p63) return -1;
    if (real < -0x1p63) return 1;
    int64_t whole = (int64_t)real;
    if (integer != whole) return integer < whole ? -1 : 1;
    return (trunc(real) > real) - (trunc(real) < real);
}

int number_compare(Value left, Value right) {
    bool left_is_integer = value_is_integer(left);
    bool right_is_integer = value_is_integer(right);
    if (left_is_integer && right_is_integer)
        return (integer_of(left) > integer_of(right)) - (integer_of(left) < integer_of(right));
    if (left_is_integer) return integer_compare_with_double(integer_of(left), double_of(right));
    if (right_is_integer) return -integer_compare_with_double(integer_of(right), double_of(left));
    double a = double_of(left);
    double b = double_of(right);
    if (isnan(a) || isnan(b)) return (isnan(a) != 0) - (isnan(b) != 0);
    return (a > b) - (a < b);
}

bool value_identical(Value left, Value right) {
    if (left == right) return true;
    if (value_is_numeric(left)) return value_is_numeric(right) && numeric_compare(left, right) == 0;
    const Text *a = value_as(left, TAG_TEXT);
    const Text *b = value_as(right, TAG_TEXT);
    return a && b && text_size(a) == text_size(b) && !((a->cell.flags ^ b->cell.flags) & TEXT_BINARY) &&
           memcmp(a->bytes, b->bytes, text_size(a)) == 0;
}
