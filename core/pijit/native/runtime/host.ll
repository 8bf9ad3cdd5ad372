; The GIL, signals, calls back into Python, and timing. A function that gives an i1 gives false if
; an exception is now set.

; The first words of a frame, as frames.py lists them.
%Frame = type { ptr, ptr, i64, ptr, ptr, ptr, ptr, i64, ptr, ptr, ptr, i64, ptr, ptr, ptr, i64, i64, i64, ptr, ptr, ptr, ptr }
%Log = type {
  i64, ; 0 the number of tasks timed so far
  i64, ; 1 how many of them there is room for
  ptr, ; 2 five words for each: label, index, thread, start, end
  ptr, ; 3 total time by label
  i64, ; 4 the label of what the control program itself is doing, or -1
  i64  ; 5 when that began
}

@serve.name = private constant [6 x i8] c"serve\00"
@recover.name = private constant [8 x i8] c"recover\00"
@number.and.object = private constant [3 x i8] c"LO\00"
@one.number = private constant [2 x i8] c"L\00"

@main_thread = external global i32 ; the low half of its identifier

declare i32 @PyThread_get_thread_ident()
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallMethod(ptr, ptr, ptr, ...)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare void @Py_DecRef(ptr)

; Releases the GIL if it is held. A call starts with it, and keeps it unless there is much work.
define internal void @release_gil(ptr %frame) nounwind {
entry:
  %thread.at = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %thread = load ptr, ptr %thread.at
  %is.held = icmp eq ptr %thread, null
  br i1 %is.held, label %release, label %done
release:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %thread.at
  br label %done
done:
  ret void
}

; Takes the GIL back if it was released.
define internal void @take_gil(ptr %frame) nounwind {
entry:
  %thread.at = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %thread = load ptr, ptr %thread.at
  %is.held = icmp eq ptr %thread, null
  br i1 %is.held, label %done, label %acquire
acquire:
  call void @PyEval_RestoreThread(ptr %thread)
  store ptr null, ptr %thread.at
  br label %done
done:
  ret void
}

; Gets ready for Python to run: takes the GIL, and lets go of the locks of random generators.
define void @hold_gil(ptr %frame) nounwind {
  call void @take_gil(ptr %frame)
  call void @end_leases(ptr %frame)
  ret void
}

; Leaves the GIL released. Every 40 ms, it has the next safepoint ask Python. If signal handlers do
; not wait for that, it runs them. Only the main thread has any. Another that asked for the GIL as
; Python exits would end, with workers still on its job.
define i1 @look_for_signals(ptr %frame) nounwind {
entry:
  call void @release_gil(ptr %frame)
  %time = call i64 @now()
  %due.at = getelementptr %Frame, ptr %frame, i32 0, i32 7
  %due = load i64, ptr %due.at
  %is.due = icmp sge i64 %time, %due
  br i1 %is.due, label %postpone, label %done
postpone:
  %next = add i64 %time, 40000000 ; ns. Another thread may take 5 ms to hand the GIL over.
  store i64 %next, ptr %due.at
  %is.first = icmp eq i64 %due, 0
  br i1 %is.first, label %done, label %ask
ask:
  %stop.at = getelementptr %Frame, ptr %frame, i32 0, i32 15
  store i64 0, ptr %stop.at
  %defers.at = getelementptr %Frame, ptr %frame, i32 0, i32 17
  %defers = load i64, ptr %defers.at
  %is.immediate = icmp eq i64 %defers, 0
  %own = call i32 @PyThread_get_thread_ident()
  %main = load i32, ptr @main_thread
  %is.main = icmp eq i32 %own, %main
  %may.look = and i1 %is.immediate, %is.main
  br i1 %may.look, label %look, label %done
look:
  call void @hold_gil(ptr %frame)
  %flags = call i32 @take_flags()
  %status = call i32 @PyErr_CheckSignals()
  call void @restore_flags(i32 %flags)
  call void @release_gil(ptr %frame)
  %ok = icmp eq i32 %status, 0
  ret i1 %ok
done:
  ret i1 true
}

; With the GIL. If interrupts wait for a safepoint, gives the exception that is set to the frame's
; ``recover``, which keeps it or raises it again.
define internal i1 @recover(ptr %frame, i64 %number) nounwind {
entry:
  %type.at = alloca ptr
  %error.at = alloca ptr
  %traceback.at = alloca ptr
  %defers.at = getelementptr %Frame, ptr %frame, i32 0, i32 17
  %defers = load i64, ptr %defers.at
  %is.immediate = icmp eq i64 %defers, 0
  br i1 %is.immediate, label %raised, label %fetch
fetch:
  call void @PyErr_Fetch(ptr %type.at, ptr %error.at, ptr %traceback.at)
  call void @PyErr_NormalizeException(ptr %type.at, ptr %error.at, ptr %traceback.at)
  %type = load ptr, ptr %type.at
  %error = load ptr, ptr %error.at
  %traceback = load ptr, ptr %traceback.at
  %is.bare = icmp eq ptr %traceback, null
  br i1 %is.bare, label %tell, label %attach
attach:
  call i32 @PyException_SetTraceback(ptr %error, ptr %traceback)
  br label %tell
tell:
  %owner.at = getelementptr %Frame, ptr %frame, i32 0, i32 9
  %owner = load ptr, ptr %owner.at
  %answer = call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(ptr %owner, ptr @recover.name, ptr @number.and.object, i64 %number, ptr %error)
  call void @Py_DecRef(ptr %answer)
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %error)
  call void @Py_DecRef(ptr %traceback)
  %ok = icmp ne ptr %answer, null
  ret i1 %ok
raised:
  ret i1 false
}

; Runs the signal handlers that are still waiting when a call has done its work, so that what they
; raise comes after Python has taken the results.
define i1 @look_at_end(ptr %frame) nounwind {
entry:
  call void @hold_gil(ptr %frame)
  %status = call i32 @PyErr_CheckSignals()
  %ok = icmp eq i32 %status, 0
  br i1 %ok, label %done, label %raised
raised:
  %is.kept = call i1 @recover(ptr %frame, i64 -1)
  ret i1 %is.kept
done:
  ret i1 true
}

; Calls a Python method with one integer, and leaves the GIL held.
define internal i1 @call_method(ptr %frame, ptr %owner, ptr %name, i64 %argument) nounwind {
  call void @hold_gil(ptr %frame)
  %flags = call i32 @take_flags()
  %answer = call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(ptr %owner, ptr %name, ptr @one.number, i64 %argument)
  call void @restore_flags(i32 %flags)
  call void @Py_DecRef(ptr %answer)
  %ok = icmp ne ptr %answer, null
  ret i1 %ok
}

; Has Python serve the request of this number.
define i1 @request(ptr %frame, i64 %number) nounwind {
entry:
  %owner.at = getelementptr %Frame, ptr %frame, i32 0, i32 9
  %owner = load ptr, ptr %owner.at
  %ok = call i1 @call_method(ptr %frame, ptr %owner, ptr @serve.name, i64 %number)
  br i1 %ok, label %done, label %raised
raised:
  %is.recovered = call i1 @recover(ptr %frame, i64 %number)
  ret i1 %is.recovered
done:
  ret i1 true
}

; Logs a task that has just ended.
define internal void @note(ptr %log, i64 %label, i64 %index, i64 %thread, i64 %start) nounwind {
entry:
  %end = call i64 @now()
  %time = sub i64 %end, %start
  %totals.at = getelementptr %Log, ptr %log, i32 0, i32 3
  %totals = load ptr, ptr %totals.at
  %total = getelementptr i64, ptr %totals, i64 %label
  atomicrmw add ptr %total, i64 %time monotonic
  %place = atomicrmw add ptr %log, i64 1 monotonic
  %room.at = getelementptr %Log, ptr %log, i32 0, i32 1
  %room = load i64, ptr %room.at
  %fits = icmp slt i64 %place, %room
  br i1 %fits, label %write, label %done
write:
  %rows.at = getelementptr %Log, ptr %log, i32 0, i32 2
  %rows = load ptr, ptr %rows.at
  %row = getelementptr [5 x i64], ptr %rows, i64 %place
  %a = insertvalue [5 x i64] poison, i64 %label, 0
  %b = insertvalue [5 x i64] %a, i64 %index, 1
  %c = insertvalue [5 x i64] %b, i64 %thread, 2
  %d = insertvalue [5 x i64] %c, i64 %start, 3
  %e = insertvalue [5 x i64] %d, i64 %end, 4
  store [5 x i64] %e, ptr %row
  br label %done
done:
  ret void
}

; Logs the end of what the control program was doing, and begins ``label``, or with -1 nothing.
define void @mark(ptr %log, i64 %label) nounwind {
entry:
  %open.at = getelementptr %Log, ptr %log, i32 0, i32 4
  %open = load i64, ptr %open.at
  %since.at = getelementptr %Log, ptr %log, i32 0, i32 5
  %was.busy = icmp sge i64 %open, 0
  br i1 %was.busy, label %end, label %begin
end:
  %since = load i64, ptr %since.at
  call void @note(ptr %log, i64 %open, i64 0, i64 0, i64 %since)
  br label %begin
begin:
  store i64 %label, ptr %open.at
  %time = call i64 @now()
  store i64 %time, ptr %since.at
  ret void
}
