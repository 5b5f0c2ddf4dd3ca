// The drain workloads on franz-go. Its arguments are the contestant's name and the job.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	json "github.com/goccy/go-json"
	"github.com/twmb/franz-go/pkg/kgo"
)

const customers, partitions = 10_000, 16
const spread = 0x9e3779b97f4a7c15

type job struct {
	Brokers     string `json:"brokers"`
	Topic       string `json:"topic"`
	Group       string `json:"group"`
	Messages    uint64 `json:"messages"`
	Certificate string `json:"certificate"`
	Work        any    `json:"work"`
}

type order struct {
	ID         uint64 `json:"id"`
	Customer   string `json:"customer"`
	SKU        string `json:"sku"`
	Quantity   uint32 `json:"quantity"`
	Cents      uint64 `json:"cents"`
	SentMicros uint64 `json:"sent_micros"`
}

type outcome struct {
	Count             uint64  `json:"count"`
	Checksum          uint64  `json:"checksum"`
	OutOfOrder        uint64  `json:"out_of_order"`
	Seconds           float64 `json:"seconds"`
	CPUSeconds        float64 `json:"cpu_seconds"`
	PeakResidentBytes uint64  `json:"peak_resident_bytes"`
}

// A customer is on one partition, so no two goroutines use the same row.
var lastIDByCustomer [partitions][customers / partitions]uint64

// What one goroutine has handled.
type tally struct {
	count, checksum, outOfOrder uint64
	began                       time.Time
}

func (t *tally) add(lastID *uint64, id, checksum uint64) {
	t.count++
	t.checksum += checksum
	if id <= *lastID {
		t.outOfOrder++
	}
	*lastID = id
}

// What is done with the records of one partition.
type work func(*tally, []*kgo.Record)

func decode(t *tally, records []*kgo.Record) {
	// One struct for all spares an allocation for each.
	var o order
	for _, record := range records {
		o = order{}
		check(json.Unmarshal(record.Value, &o))
		customer, err := strconv.Atoi(o.Customer[2:])
		check(err)
		lastID := &lastIDByCustomer[customer%partitions][customer/partitions]
		t.add(lastID, o.ID, o.ID*spread^(o.Cents*uint64(o.Quantity)+uint64(len(o.SKU))))
		if t.count == 1 {
			t.began = time.Now()
		}
	}
}

// Without decoding, the partition stands for the customer, and the offset for the id.
func countRaw(t *tally, records []*kgo.Record) {
	for _, record := range records {
		id := binary.LittleEndian.Uint64(record.Value[len(`{"id":`):])
		t.add(&lastIDByCustomer[record.Partition][0], uint64(record.Offset)+1, id*spread^uint64(len(record.Value)))
		if t.count == 1 {
			t.began = time.Now()
		}
	}
}

// Polls until it has given all of the job's records to handle.
func poll(client *kgo.Client, j job, handle func(partition int32, records []*kgo.Record)) {
	for seen := uint64(0); seen < j.Messages; {
		fetches := client.PollFetches(context.Background())
		check(fetches.Err())
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			seen += uint64(len(p.Records))
			handle(p.Partition, p.Records)
		})
	}
}

func inOneLoop(client *kgo.Client, j job, do work) []*tally {
	t := &tally{}
	poll(client, j, func(_ int32, records []*kgo.Record) { do(t, records) })
	return []*tally{t}
}

func withGoroutinePerPartition(client *kgo.Client, j job, do work) (tallies []*tally) {
	var workers sync.WaitGroup
	queues := map[int32]chan []*kgo.Record{}
	poll(client, j, func(partition int32, records []*kgo.Record) {
		if queues[partition] == nil {
			queue, t := make(chan []*kgo.Record, 5), &tally{}
			queues[partition], tallies = queue, append(tallies, t)
			workers.Go(func() {
				for records := range queue {
					do(t, records)
				}
			})
		}
		queues[partition] <- records
	})
	for _, queue := range queues {
		close(queue)
	}
	workers.Wait()
	return tallies
}

func main() {
	var j job
	check(json.Unmarshal([]byte(os.Args[2]), &j))
	options := []kgo.Opt{
		kgo.SeedBrokers(j.Brokers),
		kgo.ConsumerGroup(j.Group),
		kgo.ConsumeTopics(j.Topic),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}
	if j.Certificate != "" {
		trusted := x509.NewCertPool()
		trusted.AppendCertsFromPEM([]byte(j.Certificate))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}))
	}
	consume, do := inOneLoop, decode
	if j.Work == "Raw" {
		do = countRaw
	}
	switch os.Args[1] {
	case "tuned-franz-go":
		options = append(options, kgo.FetchMaxPartitionBytes(256<<10))
		fallthrough
	case "large-fetch-franz-go":
		debug.SetGCPercent(400)
		consume = withGoroutinePerPartition
	}
	client, err := kgo.NewClient(options...)
	check(err)

	tallies := consume(client, j, do)
	lastFinished := time.Now()
	check(client.CommitUncommittedOffsets(context.Background()))
	client.Close()

	result := outcome{CPUSeconds: cpuSeconds(), PeakResidentBytes: peakResidentBytes()}
	for _, t := range tallies {
		result.Count += t.count
		result.Checksum += t.checksum
		result.OutOfOrder += t.outOfOrder
		if t.count > 0 {
			result.Seconds = max(result.Seconds, lastFinished.Sub(t.began).Seconds())
		}
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// Not Maxrss, which survives exec and so may be the parent's.
func peakResidentBytes() uint64 {
	status, err := os.ReadFile("/proc/self/status")
	check(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes uint64
	_, err = fmt.Sscan(rest, &kibibytes)
	check(err)
	return kibibytes << 10
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
