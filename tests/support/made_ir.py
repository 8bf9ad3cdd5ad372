"""Small dumps in the notations of LLVM, MLIR, XLA, JAX, numba and ONNX, written for these tests."""

SCALE_C = """\
float scale(float *v, int n, float k) {
  int spare = n * 3;
  for (int i = 0; i < n; i++)
    v[i] *= k;
  return half(k);
}
"""

_SCALE = """\
; Function Attrs: nounwind
define float @scale(ptr %0, i32 %1, float %2) #{attributes} !dbg !{scope} {{
{spare}  br label %{a}, !dbg !{loop}

{a}:                                                ; preds = %{a}, %3
  %{b} = phi i32 [ 0, %3 ], [ %{f}, %{a} ]
    #dbg_value(i32 %{b}, !20, !DIExpression(), !{loop})
  %{c} = getelementptr float, ptr %0, i32 %{b}, !dbg !{body}
  %{d} = load float, ptr %{c}, align 4, !dbg !{body}
  %{e} = fmul float {product}, !dbg !{body}
  store float %{e}, ptr %{c}, align 4, !dbg !{body}
  %{f} = add {flag}i32 %{b}, 1, !dbg !{loop}
  %{g} = icmp slt i32 %{f}, %1, !dbg !{loop}
  br i1 %{g}, label %{a}, label %{h}, !dbg !{loop}

{h}:                                               ; preds = %{a}
  %{i} = fmul float %2, 5.000000e-01, !dbg !{inlined}
  ret float %{i}, !dbg !{end}
}}
"""
_TABLE = """\
!llvm.dbg.cu = !{!0}

!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1)
!1 = !DIFile(filename: "scale.c", directory: "/srv/kernels")
!2 = !DIFile(filename: "half.h", directory: "/srv/kernels")
!4 = distinct !DISubprogram(name: "scale", scope: !1, file: !1, line: 1)
!5 = !DILocation(line: 2, column: 17, scope: !4)
!6 = !DILocation(line: 3, column: 3, scope: !10)
!7 = !DILocation(line: 4, column: 10, scope: !10)
!8 = !DILocation(line: 1, column: 40, scope: !11, inlinedAt: !9)
!9 = !DILocation(line: 5, column: 10, scope: !4)
!10 = distinct !DILexicalBlock(scope: !4, file: !1, line: 3, column: 3)
!11 = distinct !DISubprogram(name: "half", scope: !2, file: !2, line: 1)
"""
_ZERO = "define i32 @zero() {\n  ret i32 0\n}\n"


def llvm_function(spare=True, shift=0, flag="", swapped=False):
    """``shift`` renumbers its metadata, as printing it alone does."""
    names = dict(zip("abcdefghi", range(4 + spare, 20), strict=False))
    places = dict(zip(("scope", "loop", "body", "inlined", "end"), (4, 6, 7, 8, 9), strict=True))
    operands = [f"%{names['d']}", "%2"]
    return _SCALE.format(
        **names,
        **{name: number + shift for name, number in places.items()},
        spare=f"  %4 = mul nsw i32 %1, 3, !dbg !{5 + shift}\n" if spare else "",
        attributes=shift,
        flag=flag,
        product=", ".join(operands[::-1] if swapped else operands),
    )


def llvm_module(function, more=_ZERO):
    head = "; ModuleID = 'scale.c'\ntarget triple = \"x86_64-pc-linux-gnu\"\n"
    return f"{head}\n{function}\n{more}\nattributes #0 = {{ nounwind }}\n\n{_TABLE}"


def _loop(function):
    _, loop, exit = function.removesuffix("}\n").split("\n\n")
    return f"\n; Preheader:\n  br label %4, !dbg !36\n\n; Loop:\n{loop}\n\n; Exit blocks\n{exit}"


MACHINE_IR = """\
# Machine code for function scale: IsSSA, TracksLiveness
Function Live Ins: $xmm0 in %0

bb.0 (%ir-block.3):
  successors: %bb.1(0x80000000); %bb.1(100.00%)
  liveins: $xmm0
  %0:fr32 = COPY $xmm0
  DBG_VALUE %0:fr32, $noreg, !"k", !DIExpression(), debug-location !4; scale.c:0 line no:1

bb.1 (%ir-block.4):
; predecessors: %bb.0
  %1:fr32 = nofpexcept MULSSrr %0:fr32(tied-def 0), %0:fr32, debug-location !7; scale.c:4:10
  RET 0, %1:fr32, debug-location !8; half.h:1:40 @[ scale.c:5:10 ]

# End machine code for function scale.

"""


def llvm_prints():
    """Each pass, what it ran on, and what it printed."""
    lean, flagged = llvm_function(False, 30), llvm_function(False, 30, "nsw ")
    return [
        ("VerifierPass", "[module]", llvm_module(llvm_function())),
        ("SROAPass", "scale", llvm_function(shift=30)),
        ("SROAPass", "zero", _ZERO),
        ("DCEPass", "scale", lean),
        ("LICMPass", "loop %<unnamed loop> in function scale", _loop(lean)),
        ("IndVarSimplifyPass", "loop %<unnamed loop> in function scale", _loop(flagged)),
        ("GVNPass", "scale", flagged),
        ("ReassociatePass", "(scale)", llvm_function(False, 40, "nsw ", True)),
        ("CGProfilePass", "[module]", llvm_module(llvm_function(False, 0, "nsw ", True))),
        ("GlobalDCEPass", "[module]", llvm_module(llvm_function(False, 0, "nsw ", True), "")),
    ]


def llvm_log():
    text = "".join(f"; *** IR Dump After {x} on {on} ***\n{ir}" for x, on, ir in llvm_prints())
    return f"{text}# *** IR Dump After X86 DAG->DAG Selection (x86-isel) ***:\n{MACHINE_IR}"


_AXPY = """\
func.func @axpy(%arg0: f32 loc("axpy.mlir":1:17), %arg1: memref<8xf32>) {{
  %c0 = arith.constant 0 : index loc("axpy.mlir":2:9)
  %0 = arith.mulf %arg0, %arg0 : f32 loc(callsite("square.mlir":2:3 at "axpy.mlir":3:8))
{twin}  scf.for %arg2 = %c0 to %c0 step %c0 {{
    %{n} = affine.apply {map}(%arg2) loc(fused["axpy.mlir":6:5, "axpy.mlir":7:5])
    memref.store %{used}, %arg1[%{n}] : memref<8xf32> loc({store})
  }} loc("axpy.mlir":5:3)
  return loc("axpy.mlir":9:3)
}} loc("axpy.mlir":1:1)
"""
_TWIN = '  %1 = arith.mulf %arg0, %arg0 : f32 loc("axpy.mlir":4:8)\n'


def mlir_function(twin=True, aliased=False):
    return _AXPY.format(
        twin=_TWIN * twin,
        n=1 + twin,
        used=int(twin),
        map="#map" if aliased else "affine_map<(d0) -> (d0 + 1)>",
        store="#loc2" if aliased else '"axpy.mlir":8:5',
    )


def mlir_module(twin=True):
    body = "".join(f"  {row}\n" for row in mlir_function(twin, True).splitlines())
    aliases = '#loc1 = loc("axpy.mlir":8:5)\n#loc2 = loc("store"(#loc1))\n'
    return f"#map = affine_map<(d0) -> (d0 + 1)>\nmodule {{\n{body}}} loc(unknown)\n{aliases}"


def mlir_prints():
    return [
        ("Inliner (inline)", mlir_module()),
        ("Canonicalizer (canonicalize)", mlir_function()),
        ("CSE (cse)", mlir_function(False)),
        ("SymbolDCE (symbol-dce)", mlir_module(False)),
    ]


def mlir_section(name, text, when="After"):
    return f"// -----// IR Dump {when} {name} //----- //\n{text}\n"


def mlir_log():
    return "".join(mlir_section(*each) for each in mlir_prints())


GENERIC_MLIR = """\
"builtin.module"() ({
  "toy.func"() <{function_type = (i32) -> i32, sym_name = "step"}> ({
  ^bb0(%arg0: i32):
    %0:2 = "toy.split"(%arg0) : (i32) -> (i32, i1) loc("step.toy":2:1)
    "toy.branch"(%0#1)[^bb1] : (i1) -> () loc("step.toy":3:1)
  ^bb1:  // pred: ^bb0
    <<a line of no known form>>
    "toy.return"(%0#0) : (i32) -> () loc("step.toy":4:1)
  }) : () -> ()
}) : () -> ()
"""

_FRAMES = """\
FileNames
1 "/srv/model/net.py"

FunctionNames
1 "net"

FileLocations
1 {{file_name_id=1 function_name_id=1 line=9 end_line=9 column=4 end_column=9}}
2 {{file_name_id=1 function_name_id=1 line=3 end_line=3 column=4 end_column=9}}
3 {{file_name_id=1 function_name_id=1 line=4 end_line=4 column=4 end_column=9}}

StackFrames
1 {{file_location_id=1 parent_frame_id={0}}}
2 {{file_location_id=2 parent_frame_id={1}}}
3 {{file_location_id=3 parent_frame_id={1}}}

"""
_EXP = 'f32[4]{0} exponential(%X), metadata={op_name="exp" stack_frame_id=2}'


def hlo(dead=True, fused=False, excess=1):
    """``excess`` is how much too high each frame's parent is printed."""
    text = "HloModule jit_net\n\n" + _FRAMES.format(excess, 1 + excess)
    if fused:
        text += "%fused_computation (p: f32[4]) -> f32[4] {\n  %p = f32[4]{0} parameter(0)\n"
        text += f"  ROOT %exp.7 = {_EXP.replace('X', 'p')}\n}}\n\n"
    text += "ENTRY %main.5 (x.1: f32[4]) -> f32[4] {\n  %x.1 = f32[4]{0} parameter(0)\n"
    if dead:
        text += "  %neg.3 = f32[4]{0} negate(%x.1), metadata={stack_frame_id=3}\n"
    if fused:
        call = "fusion(%x.1), kind=kLoop, calls=%fused_computation"
        return f"{text}  ROOT %exp_fusion = f32[4]{{0}} {call}\n}}\n"
    return f"{text}  ROOT %exp.2 = {_EXP.replace('X', 'x.1')}\n}}\n"


def xla_folder():
    start = "module_0003.jit_net."
    kernel = "; ModuleID = 'k'\ndefine void @exp_fusion() {\n  ret void\n}\n"
    return {
        f"{start}before_optimizations.txt": hlo(),
        f"{start}0000.simplify.after_pipeline-start.before_dce.txt": hlo(),
        f"{start}0001.simplify.after_dce.before_fusion.txt": hlo(False),
        f"{start}0002.simplify.after_fusion.before_pipeline-end.txt": hlo(False, True),
        f"{start}cpu_after_optimizations.txt": hlo(False, True),
        f"{start}cpu_after_optimizations-buffer-assignment.txt": "allocation 0: size 16\n",
        f"{start}exp_fusion_kernel_module.ir-no-opt.ll": kernel,
    }


JAXPR = """\
{ lambda ; a:f32[3] b:bool[]. let
    c:f32[3] = sin a                      # /srv/model/net.py:2:8 (net)
    d:f32[3] e:f32[] = cond[              # /srv/model/net.py:3:8 (net)
      branches=(
        { lambda ; f:f32[3]. let g:f32[3] = neg f in (g,) }
      )
    ] b c
  in (d,) }
"""

DECAY_PY = """\
def decay(x, floor=None):
    y = abs(x)
    if floor is not None:
        y = y + floor
    return y * RATE
"""


def _numba_stage(function, name, rows):
    banner = f"{function}: nopython: AFTER {name}".center(120, "-")
    parfor = "---begin parfor 0---\nparams =  None\ninit block:\n----end parfor 0----\n"
    texts = (parfor if x == "loop" else x if x[0] == "l" else f"    {x:40} []\n" for x in rows)
    return "".join([f"{banner}\n", *texts, "\n"])


def numba_log():
    """Its names have the offsets that this Python gives the instructions, as numba's would."""
    import dis

    code = compile(DECAY_PY, "decay.py", "exec").co_consts
    instructions = list(dis.get_instructions(next(x for x in code if hasattr(x, "co_code"))))
    first, _ = (x.offset + 2 for x in instructions if x.opname == "LOAD_GLOBAL")
    add, times = (x.offset + 2 for x in instructions if x.opname == "BINARY_OP")
    head = [
        "label 0:\n",
        "x = arg(0, name=x)",
        f"${first}load_global.0 = global(abs: <built-in function abs>)",
        f"y = call ${first}load_global.0(x, func=${first}load_global.0, args=[Var(x, decay.py:2)])",
        "jump 40",
    ]
    arm = ["label 30:\n", f"$binop_add{add}.2 = y + floor", "jump 40"]
    end = ["label 40:\n", "loop", f"$binop_mul{times}.3 = y * x", f"return $binop_mul{times}.3"]
    callee = ["label 0:\n", "z = arg(0, name=z)", "return z"]
    return "".join(
        [
            _numba_stage("decay.decay", "translate_bytecode", head + arm + end),
            _numba_stage("decay.decay", "dead_branch_prune", head + end),
            _numba_stage("decay.helper", "translate_bytecode", callee),
            _numba_stage("decay.decay", "Rewrite dynamic raises", head + end),
            _numba_stage("decay.helper", "translate_bytecode", callee),
        ]
    )


def onnx_model(fused=False, weights=1000):
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    def node(op, inputs, output, line=None, **attributes):
        made = helper.make_node(op, inputs, [output], **attributes)
        frames = f'File "/srv/model/net.py", line {line}, in forward\n'
        frames += 'File "/env/site-packages/torch/nn/linear.py", line 99, in forward\n'
        if line:
            made.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=frames)
        return made

    def value(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", weights])

    def branch(op):
        return helper.make_graph([node(op, ["h"], f"{op} out", 7)], op, [], [value(f"{op} out")])

    nodes = [node("Mul", ["x", "w"], "m", 5), node("Relu", ["m"], "h", 6)]
    nodes = [node("FusedMul", ["x", "w"], "h")] if fused else nodes
    nodes.append(node("If", ["x"], "y", then_branch=branch("Exp"), else_branch=branch("Neg")))
    tensor = numpy_helper.from_array(np.full(weights, 1.5, np.float32), "w")
    graph = helper.make_graph(nodes, "net", [value("x")], [value("y")], [tensor])
    return helper.make_model(graph).SerializeToString()


def texts():
    """One file of each notation, with its ``source``."""
    return {
        "llvm log": ("llvm", llvm_log()),
        "llvm module": ("llvm", llvm_module(llvm_function())),
        "mlir log": ("mlir", mlir_log()),
        "generic mlir": ("mlir", GENERIC_MLIR),
        "hlo": ("xla", hlo(fused=True)),
        "jaxpr": ("jaxpr", JAXPR),
        "numba": ("numba", numba_log()),
    }
