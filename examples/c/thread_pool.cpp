// A host that runs fastnorm on its own threads.
#include <fastnorm.h>

#include <condition_variable>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

// Serves one caller at a time.
class ThreadPool {
  public:
    explicit ThreadPool(int size) {
        for (int i = 0; i < size; i++) threads_.emplace_back([this] { work(); });
    }

    ~ThreadPool() {
        {
            std::lock_guard lock(mutex_);
            stopping_ = true;
        }
        has_work_.notify_all();
        for (auto &thread : threads_) thread.join();
    }

    fastnorm_options options() {
        fastnorm_options options{};
        options.threads = static_cast<int32_t>(threads_.size());
        options.pool = this;
        options.parallel_for = [](void *pool, fastnorm_task task, void *argument, int32_t count) {
            static_cast<ThreadPool *>(pool)->run(task, argument, count);
        };
        return options;
    }

    bool was_used() const { return task_ != nullptr; }

  private:
    void run(fastnorm_task task, void *argument, int32_t count) {
        std::unique_lock lock(mutex_);
        task_ = task;
        argument_ = argument;
        unclaimed_ = unfinished_ = count;
        has_work_.notify_all();
        is_done_.wait(lock, [this] { return unfinished_ == 0; });
    }

    void work() {
        std::unique_lock lock(mutex_);
        for (;;) {
            has_work_.wait(lock, [this] { return stopping_ || unclaimed_ > 0; });
            if (stopping_) return;
            const int32_t index = --unclaimed_;
            lock.unlock();
            task_(argument_, index);
            lock.lock();
            if (--unfinished_ == 0) is_done_.notify_one();
        }
    }

    std::mutex mutex_;
    std::condition_variable has_work_, is_done_;
    fastnorm_task task_ = nullptr;
    void *argument_ = nullptr;
    int32_t unclaimed_ = 0;
    int32_t unfinished_ = 0;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
};

constexpr int64_t tokens = 512;
constexpr int64_t width = 768;

// Empty after an error.
static std::vector<float> rms_norm(std::vector<float> values, const fastnorm_options &options) {
    const int64_t shape[] = {tokens, width};
    const fastnorm_array x{values.data(), FASTNORM_F32, 2, shape, nullptr};
    const fastnorm_status status =
        fastnorm_rms_norm(&x, FASTNORM_AXIS(1), nullptr, 1e-6, &x, nullptr, &options);
    if (status >= 0) return values;
    std::fprintf(stderr, "%s\n", fastnorm_status_message(status));
    return {};
}

int main() {
    std::vector<float> hidden(tokens * width);
    for (size_t i = 0; i < hidden.size(); i++) hidden[i] = static_cast<float>(i % 13) - 4;

    ThreadPool pool(4);
    fastnorm_options one_thread{};
    one_thread.threads = 1;
    const auto pooled = rms_norm(hidden, pool.options());
    const auto serial = rms_norm(hidden, one_thread);
    if (pooled.empty() || serial.empty()) return 1;

    const bool same = !std::memcmp(pooled.data(), serial.data(), serial.size() * sizeof(float));
    std::printf("first %.3f, last %.3f\n", pooled.front(), pooled.back());
    std::printf("ran on the host's pool: %s\n", pool.was_used() ? "yes" : "no");
    std::printf("same bits as one thread: %s\n", same ? "yes" : "no");
}
