import pickle

from evoknn.cache import Cache

MEGABYTE = 2**20


def kept(cache, keys):
    return [key for key in keys if cache.get(key) is not None]


def test_the_bytes_are_bounded_and_a_value_too_large_displaces_nothing():
    cache = Cache()
    for key in "abcd":
        cache.put(key, key, 10 * MEGABYTE)
    assert cache.put("e", "huge", 33 * MEGABYTE) == "huge"
    assert kept(cache, "abcde") == list("bcd")


def test_the_number_of_small_values_is_bounded():
    cache = Cache()
    for key in range(5000):
        cache.put(key, 0.0, 8)
    assert kept(cache, range(5000)) == list(range(5000 - 4096, 5000))


def test_a_cache_pickles_empty():
    cache = Cache()
    cache.put("a", 1, 8)
    assert (cache.get("a"), pickle.loads(pickle.dumps(cache)).get("a")) == (1, None)
