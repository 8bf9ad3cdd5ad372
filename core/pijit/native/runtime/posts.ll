; Says what each thread's compiled code is doing, for a profiler that looks from another thread.
;
; A thread's post is a cache line with two words: the label of its task, and the address of its
; function's counts, which is null between calls. Threads that hash alike only blur a profile.

@posts = external global [256 x [8 x i64]]

declare ptr @PyThreadState_Get()

; With the GIL. Claims the thread's post for a call. sampler.ll has the same hash.
define ptr @begin_post(ptr %frame) nounwind {
  %state = call ptr @PyThreadState_Get()
  %key = ptrtoint ptr %state to i64
  %mixed = mul i64 %key, -7046029254386353131
  %place = lshr i64 %mixed, 56
  %post = getelementptr [8 x i64], ptr @posts, i64 %place
  %post.at = getelementptr %Frame, ptr %frame, i32 0, i32 20
  store ptr %post, ptr %post.at
  store volatile i64 -1, ptr %post
  %counts.at = getelementptr %Frame, ptr %frame, i32 0, i32 21
  %counts = load ptr, ptr %counts.at
  %owner.at = getelementptr ptr, ptr %post, i64 1
  store volatile ptr %counts, ptr %owner.at
  ret ptr %post
}

; Posts a task of a job, if the thread is the caller. Its tasks stand for those of the workers.
define internal void @post_task(ptr %frame, i64 %thread, i64 %label) nounwind {
entry:
  %is.caller = icmp eq i64 %thread, 0
  br i1 %is.caller, label %write, label %done
write:
  %post.at = getelementptr %Frame, ptr %frame, i32 0, i32 20
  %post = load ptr, ptr %post.at
  store volatile i64 %label, ptr %post
  br label %done
done:
  ret void
}

; With the GIL. Frees the post, and adds the call and its loops' trips to the function's counts.
define void @end_post(ptr %frame, ptr %trips, i64 %loops) nounwind {
entry:
  %post.at = getelementptr %Frame, ptr %frame, i32 0, i32 20
  %post = load ptr, ptr %post.at
  %owner.at = getelementptr ptr, ptr %post, i64 1
  store volatile ptr null, ptr %owner.at
  %counts.at = getelementptr %Frame, ptr %frame, i32 0, i32 21
  %counts = load ptr, ptr %counts.at
  br label %add
add:
  %i = phi i64 [0, %entry], [%next, %fetch]
  %amount = phi i64 [1, %entry], [%made, %fetch]
  %count.at = getelementptr i64, ptr %counts, i64 %i
  %count = load i64, ptr %count.at
  %sum = add i64 %count, %amount
  store i64 %sum, ptr %count.at
  %more = icmp slt i64 %i, %loops
  br i1 %more, label %fetch, label %done
fetch:
  %made.at = getelementptr i64, ptr %trips, i64 %i
  %made = load i64, ptr %made.at
  %next = add i64 %i, 1
  br label %add
done:
  ret void
}
