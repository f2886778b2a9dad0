from llvmlite import binding

MODULE = binding.parse_assembly("""
define i32 @twice(i32 %x) nounwind readnone noinline {
  %sum = add i32 %x, %x
  ret i32 %sum
}
""")
ARGUMENT = next(MODULE.get_function("twice").arguments)


def step() -> str:
    return str(ARGUMENT.type)
