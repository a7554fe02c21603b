package main

import "github.com/prometheus/procfs"

// Linux reports CPU time in hundredths of a second.
const ticksPerSecond = 100

type usage struct {
	subject, postgres, broker float64 // CPU seconds
	wal                       float64 // bytes of write-ahead log
}

// usage returns the totals so far. A server's time includes that of its
// children, living or ended, since Postgres forks for each connection.
func (l *line) usage() (u usage, err error) {
	r := l.rig
	processes, err := procfs.AllProcs()
	if err != nil {
		return u, err
	}
	totals := map[int]*float64{r.servers.PostgresPID(): &u.postgres, r.servers.KafkaPID: &u.broker}
	for _, running := range l.instances {
		totals[running.process.PID()] = &u.subject
	}
	for _, process := range processes {
		stat, err := process.Stat()
		if err != nil {
			continue // it has just ended
		}
		for _, pid := range []int{stat.PID, stat.PPID} {
			if total := totals[pid]; total != nil {
				*total += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/ticksPerSecond
			}
		}
	}
	err = r.db.QueryRow(l.ctx, `SELECT (pg_current_wal_insert_lsn() - '0/0')::float8`).Scan(&u.wal)
	return u, err
}

// since returns the growth from before, for each command.
func (u usage) since(before usage, commands int) usage {
	n := float64(commands)
	return usage{
		subject:  (u.subject - before.subject) / n,
		postgres: (u.postgres - before.postgres) / n,
		broker:   (u.broker - before.broker) / n,
		wal:      (u.wal - before.wal) / n,
	}
}

// peakRSS reads a live process's high-water mark. The figure from wait4 would
// not do: it includes the memory of the parent at the time of the exec.
func peakRSS(pid int) (float64, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, err
	}
	status, err := process.NewStatus()
	return float64(status.VmHWM), err
}
