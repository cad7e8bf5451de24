"""The module is written by hand, in the forms that XLA prints for GPUs and TPUs."""

from flopcount.compilers.hlo import CollectiveCalls, Launches, read_launches

MODULE = """\
HloModule jit_f, is_scheduled=true

%fused (p: f32[8,4]) -> f32[8,4] {
  %p = f32[8,4]{1,0} parameter(0)
  %inner = f32[8,4]{1,0} exponential(%p)
  ROOT %twice = f32[8,4]{1,0} add(%inner, %inner)
}

%sum (a: f32[], b: f32[]) -> f32[] {
  ROOT %added = f32[] add(%a, %b)
}

%scatters (whole: f32[8,4]) -> f32[2,4] {
  %whole = f32[8,4]{1,0} parameter(0)
  ROOT %part = f32[2,4]{1,0} reduce-scatter(%whole), dimensions={0}, to_apply=%sum
}

%body (carried: (s32[], f32[8,4])) -> (s32[], f32[8,4]) {
  %carried = (s32[], /*index=1*/f32[8,4]{1,0:T(8,128)(2,1)}) parameter(0)
  %x.1 = f32[8,4]{1,0:T(8,128)S(1)} get-tuple-element(%carried), index=1
  %step = f32[8,4]{1,0:T(8,128)} fusion(%x.1), kind=kLoop, calls=%fused
  %reduced = f32[8,4]{1,0} all-reduce-start(%step), replica_groups={{0,1}}, to_apply=%sum
  ROOT %waited = f32[8,4]{1,0} all-reduce-done(%reduced)
}

%more (tested: (s32[], f32[8,4])) -> pred[] {
  ROOT %less = pred[] fusion(%tested), kind=kLoop, calls=%fused
}

%idle (same: f32[8,4]) -> f32[8,4] {
  ROOT %same = f32[8,4]{1,0} parameter(0)
}

%busy (given: f32[8,4]) -> f32[8,4] {
  ROOT %copied = f32[8,4]{0,1} copy(%given)
}

ENTRY %main (x: f32[8,4], h: bf16[4]) -> f32[8,4] {
  %x = f32[8,4]{1,0} parameter(0), metadata={op_name="args[0] while(x)"}
  %h = bf16[4]{0} parameter(1)
  %conv = (f32[8,4]{1,0}, u8[0]{0}) custom-call(%x, %x), custom_call_target="__cudnn$convForward"
  %loop = (s32[], f32[8,4]{1,0}) while(%x), condition=%more, body=%body, \
backend_config={"known_trip_count":{"n":"5"}}
  %gather = (bf16[4]{0}, bf16[16]{0}) all-gather-start(%h), dimensions={0}
  %gathered = bf16[16]{0} all-gather-done(%gather)
  %begun = ((f32[8,4]{1,0}), f32[2,4]{1,0}) async-start(%x), calls=%scatters
  %ended = f32[2,4]{1,0} async-done(%begun)
  ROOT %either = f32[8,4]{1,0} conditional(%h, %x, %x), branch_computations={%idle, %busy}
}
"""


def test_loops_repeat_and_the_longer_branch_counts():
    collectives = (
        CollectiveCalls("all-gather", bytes=2 * 16, calls=1),
        CollectiveCalls("all-reduce", bytes=4 * 32, calls=5),
        CollectiveCalls("reduce-scatter", bytes=4 * 32, calls=1),
    )
    launches = read_launches(MODULE)
    assert launches == Launches(5 + 5 + 1, library_calls=1, loops=1, collectives=collectives)
    assert launches.total == 11 + 1 + 7
