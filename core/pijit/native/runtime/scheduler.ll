; The task loop, which each thread of a job runs. pool.py builds the tables and must agree with it.

%Job = type {
  ptr,        ; 0 the caller's Frame
  ptr,        ; 1 a Table, or null for a grid: the tasks of one kernel, in any order
  ptr,        ; 2 a grid's kernel
  i64,        ; 3 a grid's label
  i64,        ; 4 the number of shares that the tasks which are ready at the start are dealt into
  ptr,        ; 5 Share[]
  i64,        ; 6 1 once the caller is interrupted, after which tasks are only ticked off
  [8 x i64],  ;   keeps the counters off the cache line of what is only read
  i64,        ; 8 tasks that have not ended
  i32         ; 9 the floating-point flags that workers have raised
}
; Each thread has a share: neighbouring tasks of each kernel, whose data its cache may still hold.
%Share = type {
  i64,       ; 0 the next to claim of its tasks that are ready at the start
  i64,       ; 1 the end of those
  ptr,       ; 2 the next slot to claim in its queue. A slot holds a task plus one, or 0 while empty
  ptr,       ; 3 the next slot to fill. No task enters twice, so no slot is used again
  [4 x i64]
}
%Table = type {
  i64, ; 0 the number of tasks
  i64, ; 1 the number with no predecessor
  ptr, ; 2 Task[], in an order in which each share is one run
  ptr, ; 3 successors, end to end
  ptr, ; 4 predecessor counts. The Frame's state is a copy of these, and then the queues
  ptr  ; 5 the tasks with no predecessor
}
; The kernel (null for a hub), its first argument, its label, the index, the range of successors
%Task = type { ptr, i64, i64, i64, i64, i64 }

declare i32 @yield_core()
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i64 @llvm.smin.i64(i64, i64)
declare i64 @llvm.smax.i64(i64, i64)

; One turn of a spin. Now and then it gives way, in case the thread awaited has no core.
define internal void @relax(i64 %turn) nounwind {
  %low = and i64 %turn, 1023
  %due = icmp eq i64 %low, 1023
  br i1 %due, label %yield, label %done
yield:
  call i32 @yield_core()
  br label %done
done:
  ret void
}

; Looks for signals on thread 0, which is the caller, and stops the job if a handler raises.
define internal void @watch(ptr %job, i64 %thread) nounwind {
entry:
  %stopped.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %stopped = load atomic i64, ptr %stopped.at monotonic, align 8
  %either = or i64 %stopped, %thread
  %is.watching = icmp eq i64 %either, 0
  br i1 %is.watching, label %look, label %done
look:
  %frame = load ptr, ptr %job
  %quiet = call i1 @look_for_signals(ptr %frame)
  br i1 %quiet, label %done, label %stop
stop:
  store atomic i64 1, ptr %stopped.at monotonic, align 8
  br label %done
done:
  ret void
}

; Runs one task.
define internal void @execute(ptr %job, i64 %thread, ptr %kernel, i64 %first, i64 %label, i64 %index) nounwind {
entry:
  %stopped.at = getelementptr %Job, ptr %job, i32 0, i32 6
  %stopped = load atomic i64, ptr %stopped.at monotonic, align 8
  %goes.on = icmp eq i64 %stopped, 0
  br i1 %goes.on, label %prepare, label %done
prepare:
  %frame = load ptr, ptr %job
  call void @post_task(ptr %frame, i64 %thread, i64 %label)
  %scratch.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %all.scratch = load ptr, ptr %scratch.at
  %size.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %size = load i64, ptr %size.at
  %skip = mul i64 %size, %thread
  %scratch = getelementptr i8, ptr %all.scratch, i64 %skip
  %arguments.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %all.arguments = load ptr, ptr %arguments.at
  %arguments = getelementptr i64, ptr %all.arguments, i64 %first
  %log.at = getelementptr %Frame, ptr %frame, i32 0, i32 8
  %log = load ptr, ptr %log.at
  %untimed = icmp eq ptr %log, null
  br i1 %untimed, label %plain, label %timed
plain:
  call void %kernel(ptr %arguments, i64 %index, ptr %scratch)
  br label %after
timed:
  %start = call i64 @now()
  call void %kernel(ptr %arguments, i64 %index, ptr %scratch)
  call void @note(ptr %log, i64 %label, i64 %index, i64 %thread, i64 %start)
  br label %after
after:
  call void @watch(ptr %job, i64 %thread)
  br label %done
done:
  ret void
}

; Runs a table's task, then the first successor in the same share that this frees, whose data is in
; the cache, and so on. The other successors that are freed join their shares' queues.
define internal void @follow(ptr %job, i64 %thread, ptr %table, ptr %waiting, i64 %head) nounwind {
entry:
  %count = load i64, ptr %table
  %threads.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %threads = load i64, ptr %threads.at
  %shares.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %shares = load ptr, ptr %shares.at
  %head.scaled = mul i64 %head, %threads
  %home = udiv i64 %head.scaled, %count
  %tasks.at = getelementptr %Table, ptr %table, i32 0, i32 2
  %tasks = load ptr, ptr %tasks.at
  %successors.at = getelementptr %Table, ptr %table, i32 0, i32 3
  %successors = load ptr, ptr %successors.at
  %unfinished = getelementptr %Job, ptr %job, i32 0, i32 8
  br label %fetch
fetch:
  %number = phi i64 [%head, %entry], [%kept, %ended]
  %task.at = getelementptr %Task, ptr %tasks, i64 %number
  %task = load %Task, ptr %task.at
  %kernel = extractvalue %Task %task, 0
  %first = extractvalue %Task %task, 1
  %label = extractvalue %Task %task, 2
  %index = extractvalue %Task %task, 3
  %from = extractvalue %Task %task, 4
  %to = extractvalue %Task %task, 5
  %is.hub = icmp eq ptr %kernel, null
  br i1 %is.hub, label %resolve, label %run
run:
  call void @execute(ptr %job, i64 %thread, ptr %kernel, i64 %first, i64 %label, i64 %index)
  br label %resolve
resolve:
  %edge = phi i64 [%from, %fetch], [%from, %run], [%next, %count.down], [%next, %freed], [%next, %push]
  %kept = phi i64 [-1, %fetch], [-1, %run], [%kept, %count.down], [%successor, %freed], [%kept, %push]
  %next = add i64 %edge, 1
  %has.kept = icmp sge i64 %kept, 0
  %has.edge = icmp slt i64 %edge, %to
  br i1 %has.edge, label %count.down, label %ended
count.down:
  %successor.at = getelementptr i64, ptr %successors, i64 %edge
  %successor = load i64, ptr %successor.at
  %counter = getelementptr i64, ptr %waiting, i64 %successor
  %before = atomicrmw sub ptr %counter, i64 1 acq_rel
  %ready = icmp eq i64 %before, 1
  br i1 %ready, label %freed, label %resolve
freed:
  %scaled = mul i64 %successor, %threads
  %owner = udiv i64 %scaled, %count
  %is.foreign = icmp ne i64 %owner, %home
  %its.kernel.at = getelementptr %Task, ptr %tasks, i64 %successor
  %its.kernel = load ptr, ptr %its.kernel.at
  %has.work = icmp ne ptr %its.kernel, null
  %is.theirs = and i1 %is.foreign, %has.work
  %is.queued = or i1 %has.kept, %is.theirs
  br i1 %is.queued, label %push, label %resolve
push:
  %tail = getelementptr %Share, ptr %shares, i64 %owner, i32 3
  %free = atomicrmw add ptr %tail, i64 8 monotonic
  %free.at = inttoptr i64 %free to ptr
  %ticket = add i64 %successor, 1
  store atomic i64 %ticket, ptr %free.at release, align 8
  br label %resolve
ended:
  atomicrmw sub ptr %unfinished, i64 1 monotonic
  br i1 %has.kept, label %fetch, label %done
done:
  ret void
}

; Claims the place of one of a share's tasks that were ready at the start, or -1.
define internal i64 @claim(ptr %share) nounwind {
entry:
  %end.at = getelementptr %Share, ptr %share, i32 0, i32 1
  %end = load i64, ptr %end.at
  %seen = load atomic i64, ptr %share monotonic, align 8
  %has.some = icmp slt i64 %seen, %end
  br i1 %has.some, label %take, label %none
take:
  %place = atomicrmw add ptr %share, i64 1 monotonic
  %got = icmp slt i64 %place, %end
  br i1 %got, label %found, label %none
found:
  ret i64 %place
none:
  ret i64 -1
}

; Takes a task that is ready in a share, or returns -1. Those that others have freed come first.
define internal i64 @take(ptr %table, ptr %share) nounwind {
entry:
  %head.at = getelementptr %Share, ptr %share, i32 0, i32 2
  br label %look
look:
  %head = load atomic ptr, ptr %head.at monotonic, align 8
  %ticket = load atomic i64, ptr %head acquire, align 8
  %is.empty = icmp eq i64 %ticket, 0
  br i1 %is.empty, label %roots, label %pop
pop:
  %after = getelementptr i64, ptr %head, i64 1
  %attempt = cmpxchg ptr %head.at, ptr %head, ptr %after monotonic monotonic
  %won = extractvalue { ptr, i1 } %attempt, 1
  br i1 %won, label %popped, label %look
popped:
  %task = sub i64 %ticket, 1
  ret i64 %task
roots:
  %place = call i64 @claim(ptr %share)
  %got = icmp sge i64 %place, 0
  br i1 %got, label %found, label %none
found:
  %roots.at = getelementptr %Table, ptr %table, i32 0, i32 5
  %all.roots = load ptr, ptr %roots.at
  %root.at = getelementptr i64, ptr %all.roots, i64 %place
  %root = load i64, ptr %root.at
  ret i64 %root
none:
  ret i64 -1
}

; Returns a thread's own share, or the one so many after it.
define internal ptr @share_of(ptr %job, i64 %thread, i64 %distance) nounwind {
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %count = load i64, ptr %count.at
  %shares.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %shares = load ptr, ptr %shares.at
  %sum = add i64 %thread, %distance
  %which = urem i64 %sum, %count
  %share = getelementptr %Share, ptr %shares, i64 %which
  ret ptr %share
}

; Empties the thread's own share, and then each of the others.
define internal void @work_on_grid(ptr %job, i64 %thread) nounwind {
entry:
  %kernel.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %kernel = load ptr, ptr %kernel.at
  %label.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %label = load i64, ptr %label.at
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %count = load i64, ptr %count.at
  %stopped.at = getelementptr %Job, ptr %job, i32 0, i32 6
  br label %each.share
each.share:
  %distance = phi i64 [0, %entry], [%further, %emptied]
  %share = call ptr @share_of(ptr %job, i64 %thread, i64 %distance)
  br label %next
next:
  %tile = call i64 @claim(ptr %share)
  %got = icmp sge i64 %tile, 0
  br i1 %got, label %run, label %emptied
run:
  call void @execute(ptr %job, i64 %thread, ptr %kernel, i64 0, i64 %label, i64 %tile)
  %stopped = load atomic i64, ptr %stopped.at monotonic, align 8
  %goes.on = icmp eq i64 %stopped, 0
  br i1 %goes.on, label %next, label %done
emptied:
  %further = add i64 %distance, 1
  %more = icmp slt i64 %further, %count
  br i1 %more, label %each.share, label %done
done:
  ret void
}

; Runs a table's tasks as they become ready.
; A thread takes from other shares only once it has waited about as long as moving the data takes.
define internal void @work_on_table(ptr %job, i64 %thread, ptr %table) nounwind {
entry:
  %frame = load ptr, ptr %job
  %waiting.at = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %waiting = load ptr, ptr %waiting.at
  %unfinished.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %own = call ptr @share_of(ptr %job, i64 %thread, i64 0)
  br label %look
look:
  %turn = phi i64 [0, %entry], [0, %run.own], [%turn, %run.other], [%next.turn, %spin]
  %task = call i64 @take(ptr %table, ptr %own)
  %got = icmp sge i64 %task, 0
  br i1 %got, label %run.own, label %idle
run.own:
  call void @follow(ptr %job, i64 %thread, ptr %table, ptr %waiting, i64 %task)
  br label %look
idle:
  %is.patient = icmp slt i64 %turn, 2000
  br i1 %is.patient, label %spin, label %steal
steal:
  call void @watch(ptr %job, i64 %thread)
  %other = call ptr @share_of(ptr %job, i64 %thread, i64 %turn)
  %stolen = call i64 @take(ptr %table, ptr %other)
  %has.stolen = icmp sge i64 %stolen, 0
  br i1 %has.stolen, label %run.other, label %spin
run.other:
  call void @follow(ptr %job, i64 %thread, ptr %table, ptr %waiting, i64 %stolen)
  br label %look
spin:
  call void @relax(i64 %turn)
  %next.turn = add i64 %turn, 1
  %unfinished = load atomic i64, ptr %unfinished.at monotonic, align 8
  %all.ended = icmp eq i64 %unfinished, 0
  br i1 %all.ended, label %done, label %look
done:
  ret void
}

; Runs a job's tasks until none is left to start.
define internal void @work(ptr %job, i64 %thread) nounwind {
entry:
  %table.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %table = load ptr, ptr %table.at
  %is.grid = icmp eq ptr %table, null
  br i1 %is.grid, label %grid, label %graph
grid:
  call void @work_on_grid(ptr %job, i64 %thread)
  ret void
graph:
  call void @work_on_table(ptr %job, i64 %thread, ptr %table)
  ret void
}

; Cuts a job into shares. Each queue has a slot for each task of its share, and one that stays empty.
define internal void @deal(ptr %frame, ptr %job, i64 %ready, i64 %threads) nounwind {
entry:
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 4
  store i64 %threads, ptr %count.at
  %shares.at = getelementptr %Frame, ptr %frame, i32 0, i32 12
  %shares = load ptr, ptr %shares.at
  %own.shares = getelementptr %Job, ptr %job, i32 0, i32 5
  store ptr %shares, ptr %own.shares
  %tasks.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %tasks = load i64, ptr %tasks.at
  %state.at = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %state = load ptr, ptr %state.at
  %queues = getelementptr i64, ptr %state, i64 %tasks
  %slots = add i64 %tasks, %threads
  %bytes = mul i64 %slots, 8
  call void @llvm.memset.p0.i64(ptr %queues, i8 0, i64 %bytes, i1 false)
  %round.up = sub i64 %threads, 1
  br label %each
each:
  %i = phi i64 [0, %entry], [%next, %each]
  %start = phi i64 [0, %entry], [%end, %each]
  %next = add i64 %i, 1
  %scaled = mul i64 %ready, %next
  %end.up = add i64 %scaled, %round.up
  %end = sdiv i64 %end.up, %threads
  %before = mul i64 %tasks, %i
  %before.up = add i64 %before, %round.up
  %first.task = udiv i64 %before.up, %threads
  %first.slot = add i64 %first.task, %i
  %queue = getelementptr i64, ptr %queues, i64 %first.slot
  %a = insertvalue %Share zeroinitializer, i64 %start, 0
  %b = insertvalue %Share %a, i64 %end, 1
  %c = insertvalue %Share %b, ptr %queue, 2
  %d = insertvalue %Share %c, ptr %queue, 3
  %share = getelementptr %Share, ptr %shares, i64 %i
  store %Share %d, ptr %share
  %more = icmp slt i64 %next, %threads
  br i1 %more, label %each, label %done
done:
  ret void
}
