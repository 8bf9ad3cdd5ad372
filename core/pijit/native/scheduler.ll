; The task loop. Each task enters the ready queue exactly once, so the queue is an array that is
; filled once and claimed once. pool.py builds these structures and must agree with them.

%Job = type {
  i64, ; 0  number of tasks
  i64, ; 1  number of tasks with no predecessor
  ptr, ; 2  Task[]
  ptr, ; 3  successors, end to end
  ptr, ; 4  predecessor counts, then the queue: what a run starts from
  ptr, ; 5  the run's own copy of both. A queue slot holds a task plus one, or 0 while empty
  ptr, ; 6  the kernels' arguments
  ptr, ; 7  scratch memory
  i64, ; 8  bytes of scratch memory for each thread
  ptr, ; 9  null, or the one kernel of a job that is a plain grid and has no use for 1 to 5
  i64, ; 10 next queue slot to claim
  i64  ; 11 next queue slot to fill
}
%Task = type { ptr, i64, i64, i64, i64 } ; kernel (null for a hub), first argument, index, successor range
%Pool = type {
  ptr, ; 0 the job on offer
  i64, ; 1 workers that may be looking at it
  i64, ; 2 number of offers so far
  ptr, ; 3 Worker[]
  ptr, ; 4 PyThread_acquire_lock
  ptr, ; 5 PyThread_release_lock
  ptr, ; 6 sched_yield
  i64  ; 7 number of workers
}
%Worker = type { ptr, i64 } ; a lock to sleep on, and 1 while asleep

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i64 @llvm.smin.i64(i64, i64)

; One turn of a spin. Now and then it gives way, in case the thread awaited has no core.
define internal void @relax(ptr %pool, i64 %turn) nounwind {
  %low = and i64 %turn, 1023
  %due = icmp eq i64 %low, 1023
  br i1 %due, label %yield, label %done
yield:
  %yield.at = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %sched_yield = load ptr, ptr %yield.at
  call i32 %sched_yield()
  br label %done
done:
  ret void
}

; Runs tasks until every slot of the queue has been claimed.
define internal void @work(ptr %pool, ptr %job, i64 %thread) nounwind {
entry:
  %count = load i64, ptr %job
  %tasks.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %tasks = load ptr, ptr %tasks.at
  %successors.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %successors = load ptr, ptr %successors.at
  %waiting.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %waiting = load ptr, ptr %waiting.at
  %queue = getelementptr i64, ptr %waiting, i64 %count
  %arguments.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %arguments = load ptr, ptr %arguments.at
  %scratch.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %all.scratch = load ptr, ptr %scratch.at
  %share.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %share = load i64, ptr %share.at
  %skip = mul i64 %share, %thread
  %scratch = getelementptr i8, ptr %all.scratch, i64 %skip
  %head = getelementptr %Job, ptr %job, i32 0, i32 10
  %tail = getelementptr %Job, ptr %job, i32 0, i32 11
  %grid.at = getelementptr %Job, ptr %job, i32 0, i32 9
  %grid = load ptr, ptr %grid.at
  %is.graph = icmp eq ptr %grid, null
  br i1 %is.graph, label %claim, label %claim.tile
claim.tile:
  %tile = atomicrmw add ptr %head, i64 1 monotonic
  %more.tiles = icmp slt i64 %tile, %count
  br i1 %more.tiles, label %execute.tile, label %done
execute.tile:
  call void %grid(ptr %arguments, i64 %tile, ptr %scratch)
  br label %claim.tile
claim:
  %slot = atomicrmw add ptr %head, i64 1 monotonic
  %slot.at = getelementptr i64, ptr %queue, i64 %slot
  %more = icmp slt i64 %slot, %count
  br i1 %more, label %poll, label %done
poll:
  %turn = phi i64 [0, %claim], [%next.turn, %spin]
  %ticket = load atomic i64, ptr %slot.at acquire, align 8
  %empty = icmp eq i64 %ticket, 0
  br i1 %empty, label %spin, label %fetch
spin:
  call void @relax(ptr %pool, i64 %turn)
  %next.turn = add i64 %turn, 1
  br label %poll
fetch:
  %number = sub i64 %ticket, 1
  %task.at = getelementptr %Task, ptr %tasks, i64 %number
  %task = load %Task, ptr %task.at
  %kernel = extractvalue %Task %task, 0
  %first = extractvalue %Task %task, 3
  %end = extractvalue %Task %task, 4
  %is.hub = icmp eq ptr %kernel, null
  br i1 %is.hub, label %resolve, label %execute
execute:
  %skipped = extractvalue %Task %task, 1
  %own = getelementptr i64, ptr %arguments, i64 %skipped
  %index = extractvalue %Task %task, 2
  call void %kernel(ptr %own, i64 %index, ptr %scratch)
  br label %resolve
resolve:
  %edge = phi i64 [%first, %fetch], [%first, %execute], [%next.edge, %count.down], [%next.edge, %push]
  %next.edge = add i64 %edge, 1
  %has.edge = icmp slt i64 %edge, %end
  br i1 %has.edge, label %count.down, label %claim
count.down:
  %successor.at = getelementptr i64, ptr %successors, i64 %edge
  %successor = load i64, ptr %successor.at
  %counter = getelementptr i64, ptr %waiting, i64 %successor
  %before = atomicrmw sub ptr %counter, i64 1 acq_rel
  %ready = icmp eq i64 %before, 1
  br i1 %ready, label %push, label %resolve
push:
  %free = atomicrmw add ptr %tail, i64 1 monotonic
  %free.at = getelementptr i64, ptr %queue, i64 %free
  %new.ticket = add i64 %successor, 1
  store atomic i64 %new.ticket, ptr %free.at release, align 8
  br label %resolve
done:
  ret void
}

; Runs a job that is a graph of tasks.
define void @run_graph(ptr %pool, ptr %job, i64 %wanted) nounwind {
entry:
  %count = load i64, ptr %job
  %roots.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %roots = load i64, ptr %roots.at
  %initial.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %initial = load ptr, ptr %initial.at
  %state.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %state = load ptr, ptr %state.at
  %bytes = mul i64 %count, 16
  call void @llvm.memcpy.p0.p0.i64(ptr %state, ptr %initial, i64 %bytes, i1 false)
  %tail = getelementptr %Job, ptr %job, i32 0, i32 11
  store i64 %roots, ptr %tail
  call void @share(ptr %pool, ptr %job, i64 %wanted)
  ret void
}

; Runs all the tasks of one kernel, which do not depend on one another.
define void @run_grid(ptr %pool, ptr %job, i64 %wanted, ptr %kernel, i64 %count) nounwind {
entry:
  store i64 %count, ptr %job
  %grid.at = getelementptr %Job, ptr %job, i32 0, i32 9
  store ptr %kernel, ptr %grid.at
  call void @share(ptr %pool, ptr %job, i64 %wanted)
  ret void
}

; Runs a job to its end, with up to %wanted workers. The caller works too, and alone if it must.
define internal void @share(ptr %pool, ptr %job, i64 %wanted) nounwind {
entry:
  %head = getelementptr %Job, ptr %job, i32 0, i32 10
  store i64 0, ptr %head
  %available.at = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %available = load i64, ptr %available.at
  %helpers = call i64 @llvm.smin.i64(i64 %wanted, i64 %available)
  %small = icmp slt i64 %helpers, 1
  br i1 %small, label %alone, label %offer
alone:
  call void @work(ptr %pool, ptr %job, i64 0)
  ret void
offer:
  %attempt = cmpxchg ptr %pool, ptr null, ptr %job seq_cst seq_cst
  %taken = extractvalue { ptr, i1 } %attempt, 1
  br i1 %taken, label %announce, label %alone
announce:
  %offers = getelementptr %Pool, ptr %pool, i32 0, i32 2
  atomicrmw add ptr %offers, i64 1 seq_cst
  %workers.at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %workers = load ptr, ptr %workers.at
  %release.at = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %release = load ptr, ptr %release.at
  br label %each.worker
each.worker:
  %i = phi i64 [0, %announce], [%next, %check], [%next, %wake]
  %next = add i64 %i, 1
  %more = icmp slt i64 %i, %helpers
  br i1 %more, label %check, label %share
check:
  %asleep.at = getelementptr %Worker, ptr %workers, i64 %i, i32 1
  %was = atomicrmw xchg ptr %asleep.at, i64 0 seq_cst
  %asleep = icmp ne i64 %was, 0
  br i1 %asleep, label %wake, label %each.worker
wake:
  %lock.at = getelementptr %Worker, ptr %workers, i64 %i
  %lock = load ptr, ptr %lock.at
  call void %release(ptr %lock)
  br label %each.worker
share:
  call void @work(ptr %pool, ptr %job, i64 0)
  ; The pool stays taken, by a marker that is no job, until the last worker has left.
  store atomic ptr %pool, ptr %pool seq_cst, align 8
  %busy.at = getelementptr %Pool, ptr %pool, i32 0, i32 1
  br label %drain
drain:
  %turn = phi i64 [0, %share], [%next.turn, %drain]
  call void @relax(ptr %pool, i64 %turn)
  %next.turn = add i64 %turn, 1
  %busy = load atomic i64, ptr %busy.at seq_cst, align 8
  %quiet = icmp eq i64 %busy, 0
  br i1 %quiet, label %done, label %drain
done:
  store atomic ptr null, ptr %pool seq_cst, align 8
  ret void
}

; A worker's life: spin briefly for the next offer, then sleep until a caller wakes it.
define void @serve(ptr %pool, i64 %number) nounwind {
entry:
  %busy = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %offers = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %workers.at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %workers = load ptr, ptr %workers.at
  %acquire.at = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %acquire = load ptr, ptr %acquire.at
  %lock.at = getelementptr %Worker, ptr %workers, i64 %number
  %lock = load ptr, ptr %lock.at
  %asleep = getelementptr %Worker, ptr %workers, i64 %number, i32 1
  %thread = add i64 %number, 1
  br label %look
look:
  %seen = load atomic i64, ptr %offers seq_cst, align 8
  atomicrmw add ptr %busy, i64 1 seq_cst
  %job = load atomic ptr, ptr %pool seq_cst, align 8
  %none = icmp eq ptr %job, null
  %closing = icmp eq ptr %job, %pool
  %nothing = or i1 %none, %closing
  br i1 %nothing, label %leave, label %help
help:
  call void @work(ptr %pool, ptr %job, i64 %thread)
  br label %leave
leave:
  atomicrmw sub ptr %busy, i64 1 seq_cst
  br label %poll
poll:
  %turn = phi i64 [0, %leave], [%next.turn, %spin]
  %latest = load atomic i64, ptr %offers seq_cst, align 8
  %fresh = icmp ne i64 %latest, %seen
  br i1 %fresh, label %look, label %spin
spin:
  call void @relax(ptr %pool, i64 %turn)
  %next.turn = add i64 %turn, 1
  %patient = icmp slt i64 %turn, 40000
  br i1 %patient, label %poll, label %sleep
sleep:
  ; An offer made just before this store goes unhelped, which costs speed and nothing else.
  store atomic i64 1, ptr %asleep seq_cst, align 8
  call i32 %acquire(ptr %lock, i32 1)
  br label %look
}
