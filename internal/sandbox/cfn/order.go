package cfn

import "sync"

// InOrder calls do for each item as soon as that has succeeded for all the earlier ones that it needs,
// and returns the first error. An item that needs a failed one is left out.
func InOrder[T any](items []T, needs func(item, earlier T) bool, do func(T) error) (first error) {
	var mu sync.Mutex
	var running sync.WaitGroup
	succeeded := make([]func() bool, len(items))
	for i, item := range items {
		succeeded[i] = sync.OnceValue(func() bool {
			for j, earlier := range items[:i] {
				if needs(item, earlier) && !succeeded[j]() {
					return false
				}
			}
			err := do(item)
			mu.Lock()
			defer mu.Unlock()
			if first == nil {
				first = err
			}
			return err == nil
		})
	}
	for _, run := range succeeded {
		running.Go(func() { run() })
	}
	running.Wait()
	return first
}
