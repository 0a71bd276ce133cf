#include <curl/curl.h>
#include <openssl/sha.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <memory>
#include <thread>

#include <maskwright/core/hub/download.h>
#include <maskwright/core/log.h>
#include <maskwright/core/spec/value.h>

namespace maskwright {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kRetries = 5;  // In a row, without getting further.
constexpr double kFirstWait = 0.25;
constexpr double kLongestWait = 600;

size_t on_header(char* data, size_t /*one*/, size_t size, void* response) {
  const std::string_view line(data, size);
  if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    std::string value(line.substr(colon + 1));
    std::erase_if(value, [](char c) { return c == '"' || c == ' ' || c == '\r' || c == '\n'; });
    static_cast<Response*>(response)->headers.emplace(
        spec_detail::lower_case(line.substr(0, colon)),
        value.substr(value.starts_with("W/") ? 2 : 0));
  }
  return size;
}

int on_progress(void* last, curl_off_t total, curl_off_t done, curl_off_t /*upload*/,
                curl_off_t /*uploaded*/) {
  Clock::time_point& reported = *static_cast<Clock::time_point*>(last);
  if (total > 0 && Clock::now() - reported > std::chrono::seconds(2)) {
    reported = Clock::now();
    log_info("  {}% of {:.0f} MB", 100 * done / total, static_cast<double>(total) / 1e6);
  }
  return 0;
}

bool may_pass(CURLcode result, long status) {
  if (result == CURLE_HTTP_RETURNED_ERROR) return status == 408 || status == 429 || status >= 500;
  for (const CURLcode broken : {CURLE_COULDNT_CONNECT, CURLE_PARTIAL_FILE, CURLE_OPERATION_TIMEDOUT,
                                CURLE_GOT_NOTHING, CURLE_SEND_ERROR, CURLE_RECV_ERROR,
                                CURLE_SSL_CONNECT_ERROR, CURLE_HTTP2, CURLE_HTTP2_STREAM}) {
    if (result == broken) return true;
  }
  return false;
}

class Transfer {
 public:
  Transfer(const std::string& url, const std::string& token, FILE* output) : output_(output) {
    const std::string bundle = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
    const long patience = std::max(30L, std::atol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str()));
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "maskwright");
    set(CURLOPT_FOLLOWLOCATION, 1L);  // curl keeps the token from the host it is sent on to.
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 30L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, patience);
    set(CURLOPT_ERRORBUFFER, detail_.data());
    set(CURLOPT_WRITEDATA, output);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, &response);
    set(CURLOPT_XFERINFOFUNCTION, on_progress);
    set(CURLOPT_XFERINFODATA, &reported_);
    set(CURLOPT_NOPROGRESS, 0L);
    if (!bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    if (!token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    start_over();
  }

  /// HEAD, or else GET, until it succeeds or is not worth another try.
  CURLcode perform(bool head) {
    set(head ? CURLOPT_NOBODY : CURLOPT_HTTPGET, 1L);
    curl_off_t furthest = 0;
    for (int failures = 0;;) {
      const auto earlier = response.headers;
      const curl_off_t start = ftello(output_);
      const CURLcode result = try_from(start);
      if (result == CURLE_OK) return result;
      response.headers = earlier;  // An error page has an ETag of its own.
      if (start > 0 && (result == CURLE_RANGE_ERROR || response.status == 416)) {
        start_over();
        continue;
      }
      if (ftello(output_) > furthest) failures = 0;
      furthest = std::max<curl_off_t>(furthest, ftello(output_));
      curl_off_t asked = 0;
      curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &asked);
      const double wait = std::max(static_cast<double>(asked), std::ldexp(kFirstWait, failures));
      const bool unknown_method = head && response.status == 501;
      if (!may_pass(result, response.status) || unknown_method || ++failures > kRetries ||
          wait > kLongestWait) {
        return result;
      }
      log_info("  {}; trying again in {:g} s", response.failure, wait);
      std::this_thread::sleep_for(std::chrono::duration<double>(wait));
    }
  }

  Response response;

 private:
  template <typename Value>
  void set(CURLoption key, Value value) {
    curl_easy_setopt(curl_.get(), key, value);
  }

  CURLcode try_from(curl_off_t start) {
    set(CURLOPT_RESUME_FROM_LARGE, start);
    const CURLcode result = curl_easy_perform(curl_.get());
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    const char* cause = detail_[0] != 0 ? detail_.data() : curl_easy_strerror(result);
    response.failure = result == CURLE_OK ? "" : cause;
    if (std::fflush(output_) != 0 || std::ferror(output_) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot store the download");
    }
    return result;
  }

  void start_over() {
    std::rewind(output_);
    if (::ftruncate(fileno(output_), 0) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot store the download");
    }
  }

  FILE* output_;
  std::array<char, CURL_ERROR_SIZE> detail_{};
  Clock::time_point reported_ = Clock::now();
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace

Response download(const std::string& url, const std::string& token, FILE* output) {
  Transfer transfer(url, token, output);
  // Some mirrors name the commit and the hash only in answer to HEAD, and some do not know HEAD.
  const CURLcode head = transfer.perform(true);
  if (head == CURLE_OK || head == CURLE_HTTP_RETURNED_ERROR) transfer.perform(false);
  return transfer.response;
}

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string variable(std::initializer_list<const char*> names, const std::string& fallback) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

}  // namespace maskwright
