; Samples Python's stacks without the GIL, and NumPy's allocations. sampler.py has the other half.
;
; Another thread's frames may be freed at any time, so they are read by a system call, which fails
; where a load would crash. A torn sample is possible, and Python checks each one.

; A queue of rows with one writer. A row may run past the end of the words, into spare room.
%Ring = type { i64, i64, ptr } ; the words written, the words read, and the words
; A row's header, which is followed by each frame's code and instruction, and then its file's name.
%Row = type { i64, i64, i64, i64, i64, i64 } ; frames, time, thread, amount, graph, label
; The start and size of memory that is safe to load, the address of a copied page, and the copy.
%Reader = type { i64, i64, i64, [512 x i64] }
%Span = type { i64, i64 }

; Offsets in CPython's structures, which layout.py finds.
@thread.next = external global i64
@thread.id = external global i64
@thread.frame = external global i64
@cframe.frame = external global i64
@frame.code = external global i64
@frame.caller = external global i64
@frame.instruction = external global i64
@code.file = external global i64
; The main thread's state and the start of its frames, which last as long as Python does.
@main.state = external global i64
@main.frames = external global i64
@main.size = external global i64

@process = external global i32
@interpreter = external global ptr
@period = external global i64       ; µs between samples
@drain.period = external global i64 ; µs between calls of drain
@ticks = external global %Ring
@allocations = external global %Ring
@numpy.malloc = external global ptr
@numpy.calloc = external global ptr
@posts = external global [256 x [8 x i64]]

@bytes.step = external global i64
@bytes.left = external global i64
@bytes.owed = external global i64
@threads = internal global [2 x i64] zeroinitializer
@alarms = internal global [2 x ptr] zeroinitializer
@bodies = internal global [2 x ptr] [ptr @keep_sampling, ptr @keep_draining]

declare void @drain()
declare ptr @PyInterpreterState_ThreadHead(ptr)
declare ptr @PyGILState_GetThisThreadState()
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare void @PyThread_free_lock(ptr)
declare void @Py_IncRef(ptr)
declare i64 @process_vm_readv(i32, ptr, i64, ptr, i64, i64)
declare i32 @clock_gettime(i32, ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_sigmask(i32, ptr, ptr)
declare i32 @sigfillset(ptr)
declare i64 @llvm.umin.i64(i64, i64)

; Returns a clock's nanoseconds, or 0 if there is no such clock.
define internal i64 @read_clock(i32 %clock) nounwind {
  %time.at = alloca %Span
  store %Span zeroinitializer, ptr %time.at
  call i32 @clock_gettime(i32 %clock, ptr %time.at)
  %time = load %Span, ptr %time.at
  %seconds = extractvalue %Span %time, 0
  %rest = extractvalue %Span %time, 1
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %rest
  ret i64 %sum
}

; Returns a number from half of the mean up to one and a half, so that no loop keeps in step.
define internal i64 @about(i64 %mean, i64 %time) nounwind {
  %mixed = mul i64 %time, -7046029254386353131
  %random = lshr i64 %mixed, 8
  %spread = urem i64 %random, %mean
  %half = lshr i64 %mean, 1
  %sum = add i64 %half, %spread
  ret i64 %sum
}

; Copies pieces of this process's memory, end to end. False if any is not there.
define internal i1 @gather(ptr %to, i64 %size, ptr %pieces, i64 %count) nounwind {
  %local = alloca { ptr, i64 }
  store ptr %to, ptr %local
  %size.at = getelementptr i64, ptr %local, i64 1
  store i64 %size, ptr %size.at
  %process = load i32, ptr @process
  %copied = call i64 @process_vm_readv(i32 %process, ptr %local, i64 1, ptr %pieces, i64 %count, i64 0)
  %ok = icmp eq i64 %copied, %size
  ret i1 %ok
}

define internal i1 @copy(ptr %to, i64 %from, i64 %size) nounwind {
  %piece = alloca %Span
  %a = insertvalue %Span poison, i64 %from, 0
  %b = insertvalue %Span %a, i64 %size, 1
  store %Span %b, ptr %piece
  %ok = call i1 @gather(ptr %to, i64 %size, ptr %piece, i64 1)
  ret i1 %ok
}

; Returns the word at an offset from an address, or 0 if it is not there.
define internal i64 @peek(ptr %reader, i64 %base, ptr %offset.at, i1 %is.trusted) nounwind {
entry:
  %offset = load i64, ptr %offset.at
  %sum = add i64 %base, %offset
  %address = and i64 %sum, -8
  %safe = load %Span, ptr %reader
  %safe.start = extractvalue %Span %safe, 0
  %safe.size = extractvalue %Span %safe, 1
  %into = sub i64 %address, %safe.start
  %is.inside = icmp ult i64 %into, %safe.size
  %is.safe = or i1 %is.inside, %is.trusted
  br i1 %is.safe, label %load, label %look
load:
  %pointer = inttoptr i64 %address to ptr
  %word = load volatile i64, ptr %pointer
  ret i64 %word
look:
  %page = and i64 %address, -4096
  %held.at = getelementptr %Reader, ptr %reader, i32 0, i32 2
  %held = load i64, ptr %held.at
  %words = getelementptr %Reader, ptr %reader, i32 0, i32 3
  %is.held = icmp eq i64 %held, %page
  br i1 %is.held, label %read, label %fetch
fetch:
  store i64 -1, ptr %held.at
  %ok = call i1 @copy(ptr %words, i64 %page, i64 4096)
  br i1 %ok, label %read, label %missing
read:
  store i64 %page, ptr %held.at
  %within = and i64 %address, 4095
  %copied.at = getelementptr i8, ptr %words, i64 %within
  %copied = load i64, ptr %copied.at
  ret i64 %copied
missing:
  ret i64 0
}

define internal void @open_reader(ptr %reader, i64 %start, i64 %size) nounwind {
  %a = insertvalue [3 x i64] [i64 0, i64 0, i64 -1], i64 %start, 0
  %b = insertvalue [3 x i64] %a, i64 %size, 1
  store [3 x i64] %b, ptr %reader
  ret void
}

; Returns a thread's innermost frame. Before Python 3.13 it is found through the C stack.
define internal i64 @top_frame(ptr %reader, i64 %state) nounwind {
entry:
  %main = load i64, ptr @main.state
  %is.main = icmp eq i64 %state, %main
  %first = call i64 @peek(ptr %reader, i64 %state, ptr @thread.frame, i1 %is.main)
  %offset = load i64, ptr @cframe.frame
  %is.direct = icmp slt i64 %offset, 0
  %is.null = icmp eq i64 %first, 0
  %is.done = or i1 %is.direct, %is.null
  br i1 %is.done, label %direct, label %indirect
direct:
  ret i64 %first
indirect:
  %second = call i64 @peek(ptr %reader, i64 %first, ptr @cframe.frame, i1 %is.main)
  ret i64 %second
}

define internal i64 @unread(ptr %ring) nounwind {
  %written = load i64, ptr %ring
  %read.at = getelementptr %Ring, ptr %ring, i32 0, i32 1
  %read = load atomic i64, ptr %read.at acquire, align 8
  %count = sub i64 %written, %read
  ret i64 %count
}

; Adds a row for a thread's stack, if there is room. ``files`` is room for 512 spans.
define internal void @note(ptr %ring, ptr %reader, ptr %files, i64 %state, i64 %time, i64 %thread, i64 %amount) nounwind {
entry:
  %waiting = call i64 @unread(ptr %ring)
  %has.room = icmp ult i64 %waiting, 260000
  br i1 %has.room, label %begin, label %done
begin:
  %written = load i64, ptr %ring
  %words.at = getelementptr %Ring, ptr %ring, i32 0, i32 2
  %words = load ptr, ptr %words.at
  %place = and i64 %written, 262143
  %row = getelementptr i64, ptr %words, i64 %place
  %frames = getelementptr %Row, ptr %row, i64 1
  %file.offset = load i64, ptr @code.file
  %mixed = mul i64 %state, -7046029254386353131
  %hash = lshr i64 %mixed, 56
  %post.at = getelementptr [8 x i64], ptr @posts, i64 %hash
  %post = load volatile %Span, ptr %post.at
  %top = call i64 @top_frame(ptr %reader, i64 %state)
  br label %each
each:
  %frame = phi i64 [%top, %begin], [%caller, %keep], [%caller, %read]
  %depth = phi i64 [0, %begin], [%deeper, %keep], [%depth, %read]
  %turn = phi i64 [0, %begin], [%next.turn, %keep], [%next.turn, %read]
  %is.frame = icmp ne i64 %frame, 0
  %fits = icmp ult i64 %turn, 512
  %goes.on = and i1 %is.frame, %fits
  br i1 %goes.on, label %read, label %name
read:
  %instruction = call i64 @peek(ptr %reader, i64 %frame, ptr @frame.instruction, i1 false)
  %tagged = call i64 @peek(ptr %reader, i64 %frame, ptr @frame.code, i1 false)
  %code = and i64 %tagged, -8
  %caller = call i64 @peek(ptr %reader, i64 %frame, ptr @frame.caller, i1 false)
  %next.turn = add i64 %turn, 1
  ; The frames that the interpreter adds for itself have no instruction in a code of their own.
  %into = sub i64 %instruction, %code
  %is.inside = icmp ult i64 %into, 16777216
  %has.code = icmp ne i64 %code, 0
  %is.real = and i1 %is.inside, %has.code
  br i1 %is.real, label %keep, label %each
keep:
  %a = insertvalue %Span poison, i64 %code, 0
  %b = insertvalue %Span %a, i64 %into, 1
  %pair.at = getelementptr %Span, ptr %frames, i64 %depth
  store %Span %b, ptr %pair.at
  %file.at = add i64 %code, %file.offset
  %piece = insertvalue %Span { i64 0, i64 8 }, i64 %file.at, 0
  %piece.at = getelementptr %Span, ptr %files, i64 %depth
  store %Span %piece, ptr %piece.at
  %deeper = add i64 %depth, 1
  br label %each
name:
  %names = getelementptr %Span, ptr %frames, i64 %depth
  %size = mul i64 %depth, 8
  %is.whole = call i1 @gather(ptr %names, i64 %size, ptr %files, i64 %depth)
  %has.frames = icmp ne i64 %depth, 0
  %is.worthwhile = and i1 %is.whole, %has.frames
  br i1 %is.worthwhile, label %publish, label %done
publish:
  %label = extractvalue %Span %post, 0
  %graph = extractvalue %Span %post, 1
  %r0 = insertvalue %Row poison, i64 %depth, 0
  %r1 = insertvalue %Row %r0, i64 %time, 1
  %r2 = insertvalue %Row %r1, i64 %thread, 2
  %r3 = insertvalue %Row %r2, i64 %amount, 3
  %r4 = insertvalue %Row %r3, i64 %graph, 4
  %r5 = insertvalue %Row %r4, i64 %label, 5
  store %Row %r5, ptr %row
  %body = mul i64 %depth, 3
  %length = add i64 %body, 6
  %end = add i64 %written, %length
  store atomic i64 %end, ptr %ring release, align 8
  br label %done
done:
  ret void
}

; Notes each thread's stack, with the processor time that the thread has had.
define internal void @sample(i64 %time) nounwind {
entry:
  %reader = alloca %Reader
  %files = alloca [512 x %Span]
  %safe.start = load i64, ptr @main.frames
  %safe.size = load i64, ptr @main.size
  call void @open_reader(ptr %reader, i64 %safe.start, i64 %safe.size)
  %interpreter = load ptr, ptr @interpreter
  %head = call ptr @PyInterpreterState_ThreadHead(ptr %interpreter)
  %first = ptrtoint ptr %head to i64
  br label %each
each:
  %state = phi i64 [%first, %entry], [%next, %look]
  %turn = phi i64 [0, %entry], [%next.turn, %look]
  %is.thread = icmp ne i64 %state, 0
  %fits = icmp ult i64 %turn, 4096
  %goes.on = and i1 %is.thread, %fits
  br i1 %goes.on, label %look, label %done
look:
  %next = call i64 @peek(ptr %reader, i64 %state, ptr @thread.next, i1 false)
  %thread = call i64 @peek(ptr %reader, i64 %state, ptr @thread.id, i1 false)
  ; Linux numbers a thread's clock of processor time like this.
  %id = trunc i64 %thread to i32
  %inverse = xor i32 %id, -1
  %shifted = shl i32 %inverse, 3
  %clock = or i32 %shifted, 6
  %used = call i64 @read_clock(i32 %clock)
  call void @note(ptr @ticks, ptr %reader, ptr %files, i64 %state, i64 %time, i64 %thread, i64 %used)
  %next.turn = add i64 %turn, 1
  br label %each
done:
  ret void
}

; Waits for about so many µs. False if the alarm was released, to stop the thread.
define internal i1 @rest(ptr %alarm, ptr %period.at, i64 %time) nounwind {
  %period = load atomic i64, ptr %period.at monotonic, align 8
  %wait = call i64 @about(i64 %period, i64 %time)
  %woken = call i32 @PyThread_acquire_lock_timed(ptr %alarm, i64 %wait, i32 0)
  %goes.on = icmp eq i32 %woken, 0
  ret i1 %goes.on
}

define internal ptr @keep_sampling(ptr %alarm) nounwind {
entry:
  br label %again
again:
  %time = call i64 @read_clock(i32 1)
  call void @sample(i64 %time)
  %goes.on = call i1 @rest(ptr %alarm, ptr @period, i64 %time)
  br i1 %goes.on, label %again, label %done
done:
  ret ptr null
}

; This is a thread of its own, since it may wait long for the GIL.
define internal ptr @keep_draining(ptr %alarm) nounwind {
entry:
  br label %wait
wait:
  %time = call i64 @read_clock(i32 1)
  %goes.on = call i1 @rest(ptr %alarm, ptr @drain.period, i64 %time)
  br i1 %goes.on, label %call, label %done
call:
  call void @drain()
  br label %wait
done:
  ret ptr null
}

; Starts thread 0, which samples, or 1, which drains, unless it is running. It takes no signals.
define void @start(i64 %which) nounwind {
entry:
  %all = alloca [16 x i64]
  %before = alloca [16 x i64]
  %alarm.at = getelementptr ptr, ptr @alarms, i64 %which
  %old = load ptr, ptr %alarm.at
  %is.running = icmp ne ptr %old, null
  br i1 %is.running, label %done, label %allocate
allocate:
  %alarm = call ptr @PyThread_allocate_lock()
  %is.short = icmp eq ptr %alarm, null
  br i1 %is.short, label %done, label %create
create:
  call i32 @PyThread_acquire_lock_timed(ptr %alarm, i64 0, i32 0)
  call i32 @sigfillset(ptr %all)
  call i32 @pthread_sigmask(i32 2, ptr %all, ptr %before)
  %thread.at = getelementptr i64, ptr @threads, i64 %which
  %body.at = getelementptr ptr, ptr @bodies, i64 %which
  %body = load ptr, ptr %body.at
  %error = call i32 @pthread_create(ptr %thread.at, ptr null, ptr %body, ptr %alarm)
  call i32 @pthread_sigmask(i32 2, ptr %before, ptr null)
  %has.started = icmp eq i32 %error, 0
  br i1 %has.started, label %started, label %failed
started:
  store ptr %alarm, ptr %alarm.at
  br label %done
failed:
  call void @PyThread_free_lock(ptr %alarm)
  br label %done
done:
  ret void
}

; Without the GIL. Stops a thread if it is running, and waits for it.
define void @stop(i64 %which) nounwind {
entry:
  %alarm.at = getelementptr ptr, ptr @alarms, i64 %which
  %alarm = load ptr, ptr %alarm.at
  %is.running = icmp ne ptr %alarm, null
  br i1 %is.running, label %join, label %done
join:
  call void @PyThread_release_lock(ptr %alarm)
  %thread.at = getelementptr i64, ptr @threads, i64 %which
  %thread = load i64, ptr %thread.at
  call i32 @pthread_join(i64 %thread, ptr null)
  call void @PyThread_free_lock(ptr %alarm)
  store ptr null, ptr %alarm.at
  br label %done
done:
  ret void
}

; Notes the calling thread's stack for so many bytes, and chooses the next step.
; The step grows with the rows that are waiting, which bounds the cost of a program that allocates fast.
define internal void @note_bytes(i64 %amount) nounwind noinline {
entry:
  %reader = alloca %Reader
  %files = alloca [512 x %Span]
  %own = call ptr @PyGILState_GetThisThreadState()
  %state = ptrtoint ptr %own to i64
  %has.state = icmp ne i64 %state, 0
  br i1 %has.state, label %look, label %done
look:
  call void @open_reader(ptr %reader, i64 4096, i64 -4097)
  %time = call i64 @read_clock(i32 1)
  call void @note(ptr @allocations, ptr %reader, ptr %files, i64 %state, i64 %time, i64 0, i64 %amount)
  %waiting = call i64 @unread(ptr @allocations)
  %doublings = lshr i64 %waiting, 11
  %shift = call i64 @llvm.umin.i64(i64 %doublings, i64 32)
  %mean = shl i64 65536, %shift
  %step = call i64 @about(i64 %mean, i64 %time)
  store i64 %step, ptr @bytes.step
  br label %done
done:
  ret void
}

; With the GIL. Notes a large block as it is. Of the small ones, one in each step stands for the rest.
define internal void @count_bytes(ptr %block, i64 %size) nounwind {
entry:
  %has.failed = icmp eq ptr %block, null
  br i1 %has.failed, label %done, label %weigh
weigh:
  %step = load i64, ptr @bytes.step
  %is.large = icmp uge i64 %size, %step
  br i1 %is.large, label %large, label %small
large:
  call void @note_bytes(i64 %size)
  ret void
small:
  %before = load i64, ptr @bytes.left
  %left = sub i64 %before, %size
  store i64 %left, ptr @bytes.left
  %is.due = icmp sle i64 %left, 0
  br i1 %is.due, label %due, label %done
due:
  %owed = load i64, ptr @bytes.owed
  call void @note_bytes(i64 %owed)
  %refilled = add i64 %left, %step
  store i64 %refilled, ptr @bytes.left
  store i64 %step, ptr @bytes.owed
  br label %done
done:
  ret void
}

define ptr @counting_malloc(ptr %context, i64 %size) nounwind {
  %real = load ptr, ptr @numpy.malloc
  %block = call ptr %real(ptr %context, i64 %size)
  call void @count_bytes(ptr %block, i64 %size)
  ret ptr %block
}

define ptr @counting_calloc(ptr %context, i64 %count, i64 %each) nounwind {
  %real = load ptr, ptr @numpy.calloc
  %block = call ptr %real(ptr %context, i64 %count, i64 %each)
  %size = mul i64 %count, %each
  call void @count_bytes(ptr %block, i64 %size)
  ret ptr %block
}

; Returns whether a living object of a type is at an address.
; A freed one has a count of 0, or in its place the allocator's link, which is no small number.
define internal i1 @is_living(i64 %address, i64 %type) nounwind {
  %head.at = alloca %Span
  store %Span zeroinitializer, ptr %head.at
  call i1 @copy(ptr %head.at, i64 %address, i64 16)
  %head = load %Span, ptr %head.at
  %word = extractvalue %Span %head, 0
  %count = and i64 %word, 281474976710655 ; Python 3.14 keeps flags above these bits.
  %less = sub i64 %count, 1
  %is.counted = icmp ult i64 %less, 4294967295
  %its.type = extractvalue %Span %head, 1
  %is.typed = icmp eq i64 %its.type, %type
  %ok = and i1 %is.counted, %is.typed
  ret i1 %ok
}

; With the GIL. Returns a new reference to the object at an address, if it and the objects that it
; points to are living, or else to ``otherwise``. ``parts`` has their offsets and types, then 0.
define ptr @object_at(i64 %address, i64 %type, ptr %parts, ptr %otherwise) nounwind {
entry:
  %part.at = alloca i64
  %object = inttoptr i64 %address to ptr
  %is.living = call i1 @is_living(i64 %address, i64 %type)
  br i1 %is.living, label %each, label %done
each:
  %wanted.at = phi ptr [%parts, %entry], [%next, %check]
  %offset = load i64, ptr %wanted.at
  %is.last = icmp eq i64 %offset, 0
  br i1 %is.last, label %done, label %check
check:
  %field = add i64 %address, %offset
  store i64 0, ptr %part.at
  call i1 @copy(ptr %part.at, i64 %field, i64 8)
  %part = load i64, ptr %part.at
  %type.at = getelementptr i64, ptr %wanted.at, i64 1
  %part.type = load i64, ptr %type.at
  %is.sound = call i1 @is_living(i64 %part, i64 %part.type)
  %next = getelementptr %Span, ptr %wanted.at, i64 1
  br i1 %is.sound, label %each, label %done
done:
  %found = phi ptr [%otherwise, %entry], [%object, %each], [%otherwise, %check]
  call void @Py_IncRef(ptr %found)
  ret ptr %found
}
